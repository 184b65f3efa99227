#include "train/landscape_problems.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/error.h"
#include "train/landscape_descent.h"

namespace rankfold::landscape {
namespace {

constexpr double kNotReached = std::numeric_limits<double>::quiet_NaN();
constexpr double kTurn = 2 * std::numbers::pi;

/// Uniform in [-1, 1). The protocols fix this generator, so that other code can repeat them.
class Draws {
 public:
  explicit Draws(uint64_t seed) : state_(seed) {}

  double next() {
    state_ = 6364136223846793005U * state_ + 1442695040888963407U;
    return static_cast<double>(state_ >> 11U) * 0x1p-52 - 1;
  }

 private:
  uint64_t state_;
};

double square(double x) { return x * x; }

Point point_at(const Descent& descent, size_t first = 0) {
  return {descent.position()[first], descent.position()[first + 1]};
}

void extend_path(Trial& trial, const Descent& descent, double (*height)(Point)) {
  trial.path.push_back(point_at(descent));
  trial.values.push_back(height(trial.path.back()));
}

double value_after(const Trial& trial, int step) {
  return step < std::ssize(trial.values) ? trial.values[step] : kNotReached;
}

double rosenbrock(Point p) { return square(1 - p.x) + 100 * square(p.y - p.x * p.x); }

std::array<float, 2> rosenbrock_gradient(Point p) {
  const double across = 200 * (p.y - p.x * p.x);
  return {static_cast<float>(2 * (p.x - 1 - p.x * across)), static_cast<float>(across)};
}

Trial run_rosenbrock(const Device& device, const OptimizerSettings& settings, int steps) {
  constexpr double kSettled = 1e-4;
  Descent descent(device, settings, {-2, 2}, steps, [](int /*t*/) { return 1.0; });
  Trial trial{.settings = settings};
  extend_path(trial, descent, rosenbrock);
  int settled_step = 1;
  for (int t = 1; t <= steps; ++t) {
    trial.diverged = !descent.step(rosenbrock_gradient(trial.path.back()));
    if (trial.diverged) break;
    extend_path(trial, descent, rosenbrock);
    if (!(trial.values.back() < kSettled)) settled_step = t + 1;
  }
  const double final_value = value_after(trial, steps);
  const bool has_settled = final_value < kSettled;
  trial.figures = {{"final_f", final_value},
                   {"settled_step", has_settled ? settled_step : kNotReached}};
  // Settling, however late, beats every final value.
  trial.cost = has_settled ? -1.0 / settled_step : final_value;
  return trial;
}

double rastrigin(Point p) {
  return 20 + square(p.x) + square(p.y) - 10 * (std::cos(kTurn * p.x) + std::cos(kTurn * p.y));
}

float rastrigin_slope(float x) {
  // These sines are most of the work. With whole turns taken off, a float's is exact enough.
  const double sine = std::sin(static_cast<float>(kTurn * (x - std::rint(x))));
  return static_cast<float>(2 * x + 10 * kTurn * sine);
}

/// An element-wise rule cannot tell the starts from one point of many coordinates.
Trial run_rastrigin(const Device& device, const OptimizerSettings& settings, int steps) {
  constexpr int kStarts = 1000;
  constexpr double kInGlobalBasin = 0.5;
  std::vector<float> starts(2 * kStarts);
  Draws draws(2);
  for (float& coordinate : starts) coordinate = static_cast<float>(5.12 * draws.next());
  Descent descent(device, settings, starts, steps, [=](int t) { return 1 - (t - 1.0) / steps; });
  Trial trial{.settings = settings};
  extend_path(trial, descent, rastrigin);
  std::vector<float> gradient(starts.size());
  for (int t = 1; t <= steps; ++t) {
    std::ranges::transform(descent.position(), gradient.begin(), rastrigin_slope);
    trial.diverged = !descent.step(gradient);
    if (trial.diverged) break;
    extend_path(trial, descent, rastrigin);
  }
  double found = 0;
  for (int start = 0; start < kStarts && !trial.diverged; ++start) {
    trial.ends.push_back(point_at(descent, 2 * start));
    if (rastrigin(trial.ends.back()) < kInGlobalBasin) ++found;
  }
  trial.figures = {{"share", trial.diverged ? kNotReached : found / kStarts}};
  trial.cost = -found;
  return trial;
}

Trial run_regret(const Device& device, const OptimizerSettings& settings, int steps) {
  constexpr int kDimensions = 10;
  Descent descent(device, settings, std::vector<float>(kDimensions), steps,
                  [](int t) { return 1 / std::sqrt(t); });
  Trial trial{.settings = settings, .path = {point_at(descent)}, .values = {0}};
  Draws draws(1);
  std::array<double, kDimensions> mean{};
  std::array<float, kDimensions> gradient{};
  for (int t = 1; t <= steps; ++t) {
    double regret = trial.values.back();
    for (int index = 0; index < kDimensions; ++index) {
      const double target = 1 + draws.next();
      const double miss = descent.position()[index] - target;
      gradient[index] = static_cast<float>(miss);
      // The best fixed point is the targets' mean, whose loss grows by Welford's term.
      const double from_mean = target - mean[index];
      mean[index] += from_mean / t;
      regret += (square(miss) - from_mean * (target - mean[index])) / 2;
    }
    trial.diverged = !descent.step(gradient);
    if (trial.diverged) break;
    trial.path.push_back(point_at(descent));
    trial.values.push_back(regret);
  }
  const auto report = [&](int step) {
    trial.figures.emplace_back(fmt::format("regret_{}", step), value_after(trial, step));
  };
  for (int step = 100; step < steps; step *= 10) report(step);
  report(steps);
  trial.cost = value_after(trial, steps);
  return trial;
}

const std::vector<Problem>& problems() {
  static const std::vector<Problem> all{
      {.name = "rosenbrock",
       .title = "Rosenbrock's function",
       .caption = "From (-2, 2) at a constant rate. From settled_step on, f stays below 0.0001.",
       .steps = 5000,
       .rates = {1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3},
       .surface = Surface{.height = rosenbrock,
                          .lowest = {-2.5, -1.5},
                          .highest = {2.5, 3.5},
                          .minimum = {1, 1},
                          .levels = {0.3, 1, 3, 10, 30, 100, 300, 1000, 3000}},
       .run = run_rosenbrock},
      {.name = "rastrigin",
       .title = "Rastrigin's function",
       .caption =
           "The share of 1,000 starts that end at the global minimum, as the rate falls to 0.",
       .steps = 1000,
       .rates = {1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3},
       .has_many_starts = true,
       .surface = Surface{.height = rastrigin,
                          .lowest = {-5.5, -5.5},
                          .highest = {5.5, 5.5},
                          .levels = {4, 12, 22, 34, 48, 64}},
       .run = run_rastrigin},
      {.name = "regret",
       .title = "Regret on a stream of quadratic losses",
       .caption = "The summed loss beyond that of the best fixed point, at the rate lr / sqrt(t).",
       .steps = 10000,
       .rates = {0.1},
       .run = run_regret}};
  return all;
}

}  // namespace

std::vector<std::string> problem_names() {
  std::vector<std::string> names;
  for (const Problem& problem : problems()) names.emplace_back(problem.name);
  return names;
}

const Problem& problem_named(std::string_view name) {
  const auto found = std::ranges::find(problems(), name, &Problem::name);
  require_input(found != problems().end(), "unknown function '{}'; choose from {}", name,
                fmt::join(problem_names(), ", "));
  return *found;
}

}  // namespace rankfold::landscape
