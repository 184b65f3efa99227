// The test problems against figures from a float64 run of the same protocols.
#include "train/landscape.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <numbers>
#include <span>

#include "core/random.h"
#include "support/devices.h"

namespace rankfold::test {
namespace {

using namespace landscape;

double figure(const Trial& trial, const std::string& name) {
  return std::map<std::string, double>(trial.figures.begin(), trial.figures.end()).at(name);
}

class Landscapes : public DeviceTest {
 protected:
  Trial run(const char* function, const std::string& optimizer,
            std::vector<std::string> options = {}, std::optional<int> steps = {}) const {
    return compare({function, {optimizer}, std::move(options), steps, GetParam()}).trials.at(0);
  }

  bool is_slow() const { return device().is_cuda() && is_simulated(); }
};

TEST_P(Landscapes, RegretMatchesToFourDigits) {
  // After 100, 1,000 and 10,000 steps.
  const std::map<std::string, std::vector<double>> expected{
      {"sgd", {30.452, 63.447, 179.48}},         {"rmsprop", {14.585, 21.469, 42.922}},
      {"adam", {55.362, 61.881, 83.591}},        {"diffgrad", {113.74, 130.63, 145.03}},
      {"yogi", {55.644, 61.774, 78.809}},        {"adabelief", {39.512, 46.376, 69.753}},
      {"eadam", {55.364, 61.882, 83.592}},       {"pnm", {249.37, 440.15, 455.22}},
      {"adapnm", {122.47, 168.64, 179.41}},      {"diffpnm", {205.48, 433.01, 451.12}},
      {"yogipnm", {123.08, 172.69, 181.54}},     {"pnmbelief", {72.500, 83.516, 95.815}},
      {"eps-momentum", {70.018, 78.461, 91.729}}};
  for (const auto& [optimizer, regrets] : expected) {
    const Trial trial = run("regret", optimizer, {}, is_slow() ? 1000 : 10000);
    ASSERT_EQ(trial.figures.size(), is_slow() ? 2 : 3);
    for (size_t index = 0; index < trial.figures.size(); ++index) {
      const auto& [name, regret] = trial.figures[index];
      EXPECT_NEAR(regret, regrets[index], 1e-4 * regrets[index]) << optimizer << " " << name;
    }
  }
}

TEST_P(Landscapes, RosenbrockSettlesOrEndsAsInFloat64) {
  struct Row {
    const char* optimizer;
    double rate;
    int settled_step = 0;
    double final_f = 0;
    /// In fp32 a higher rate can win, as a run that has arrived stays where float64 leaves again.
    bool is_best_in_fp32 = true;
  };
  const Row rows[] = {{"sgd", 1e-3, 868},
                      {"rmsprop", 3e-3, 0, 2.1e-3},
                      {"adam", 0.1, 2433, 0, false},
                      {"diffgrad", 0.3, 1892, 0, false},
                      {"yogi", 1, 696},
                      {"adabelief", 0.1, 2291},
                      {"eadam", 0.1, 2433, 0, false},
                      {"pnm", 1e-3, 0, 7.6e-2},
                      {"adapnm", 0.1, 0, 1.4e-2},
                      {"diffpnm", 0.3, 0, 5.2e-3},
                      {"yogipnm", 0.1, 0, 1.8e-2},
                      {"pnmbelief", 1, 0, 5.2e-3},
                      {"eps-momentum", 1e-3, 498}};
  for (const Row& row : std::span(rows).first(is_slow() ? 1 : std::size(rows))) {
    SCOPED_TRACE(row.optimizer);
    const Trial trial = row.is_best_in_fp32 && !device().is_cuda()
                            ? run("rosenbrock", row.optimizer)
                            : run("rosenbrock", row.optimizer, {fmt::format("lr={}", row.rate)});
    EXPECT_EQ(trial.settings.lr, row.rate);
    if (row.settled_step > 0) {
      EXPECT_NEAR(figure(trial, "settled_step"), row.settled_step, 0.01 * row.settled_step);
    } else {
      EXPECT_TRUE(std::isnan(figure(trial, "settled_step")));
      EXPECT_NEAR(figure(trial, "final_f"), row.final_f, 0.05 * row.final_f);  // two digits
    }
  }
}

/// The runs are chaotic, so only bands can be asserted.
TEST_P(Landscapes, RastriginIsEscapedOnlyByRmsPropAndAlternatingMomenta) {
  const auto share = [&](const char* optimizer, std::vector<std::string> options = {}) {
    return figure(run("rastrigin", optimizer, std::move(options)), "share");
  };
  EXPECT_GT(share("diffpnm", {"lr=1"}), 0.15);
  if (device().is_cuda()) return;
  EXPECT_EQ(share("sgd", {"lr=0.001"}), 0.013) << "those that start in the global basin";
  EXPECT_LT(share("diffpnm", {"pnm_lag=1"}), 0.05);
  EXPECT_GT(share("rmsprop"), 0.6);
  for (const char* optimizer : {"pnm", "adapnm", "diffpnm", "yogipnm", "pnmbelief"}) {
    EXPECT_GT(share(optimizer), 0.15) << optimizer;
  }
  for (const char* optimizer :
       {"sgd", "adam", "diffgrad", "yogi", "adabelief", "eadam", "eps-momentum"}) {
    EXPECT_LT(share(optimizer), 0.05) << optimizer;
  }
}

TEST_P(Landscapes, FirstStepIsThePlainGradientStepUnclipped) {
  const Point end = run("rosenbrock", "sgd", {"lr=0.001"}, 1).path.back();
  EXPECT_NEAR(end.x, -2 + 1.606, 1e-6);
  EXPECT_NEAR(end.y, 2 + 0.4, 1e-6);
}

TEST_P(Landscapes, ADivergedRunEndsWithoutFigures) {
  for (const char* function : {"rosenbrock", "rastrigin", "regret"}) {
    const Trial trial = run(function, "sgd", {"lr=1e6"});
    EXPECT_TRUE(trial.diverged) << function;
    EXPECT_LT(trial.path.size(), 10) << function;
    for (const auto& [name, value] : trial.figures) EXPECT_TRUE(std::isnan(value)) << name;
  }
}

RANKFOLD_TEST_ON_EACH_DEVICE(Landscapes);

TEST(LandscapeOptions, ReachOnlyTheOptimizersThatHaveThem) {
  const Comparison comparison = compare(
      {.function = "regret", .optimizers = {"sgd", "PNM"}, .options = {"pnm_lag=1"}, .steps = 100});
  EXPECT_NEAR(figure(comparison.trials.at(0), "regret_100"), 30.452, 0.003);
  EXPECT_EQ(comparison.trials.at(1).settings.pnm_lag, 1);
  EXPECT_GT(std::abs(figure(comparison.trials.at(1), "regret_100") - 249.37), 1);
}

double area_of(const std::vector<Point>& outline) {
  double twice = 0;
  Point previous = outline.back();
  for (const Point& point : outline) {
    twice += previous.x * point.y - point.x * previous.y;
    previous = point;
  }
  return std::abs(twice) / 2;
}

TEST(Contours, OfTwoBowlsAreTwoCircles) {
  const Surface bowls{.height = [](Point p) { return std::hypot(std::abs(p.x) - 2, p.y); },
                      .lowest = {-4, -3},
                      .highest = {4, 3}};
  Random random(1);
  for (int round = 0; round < 5; ++round) {
    const double radius = random.uniform(0.5, 1.9);
    const auto outlines = outlines_below(bowls, radius);
    ASSERT_EQ(outlines.size(), 2);
    for (const auto& outline : outlines) {
      for (const Point& point : outline) ASSERT_NEAR(bowls.height(point), radius, 1e-3);
      EXPECT_NEAR(area_of(outline), std::numbers::pi * radius * radius, 5e-3);
    }
  }
  EXPECT_THAT(outlines_below(bowls, -1), testing::IsEmpty());
  const auto everything = outlines_below(bowls, 100);
  ASSERT_EQ(everything.size(), 1);
  EXPECT_NEAR(area_of(everything[0]), 8 * 6, 1);
}

}  // namespace
}  // namespace rankfold::test
