#include "train/landscape.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "io/files.h"
#include "kernels/optimizer_table.h"
#include "train/landscape_picture.h"
#include "train/landscape_tables.h"
#include "train/setup.h"

namespace rankfold::landscape {
namespace {

bool is_element_wise(std::string_view optimizer) {
  bool orthogonalises = false;
  with_optimizer(optimizer, [&](auto /*rule*/, const OptimizerRow& row) {
    orthogonalises = row.orthogonalises;
  });
  return !orthogonalises;
}

void set_where_known(std::vector<OptimizerSettings>& optimizers, std::string_view option) {
  const size_t equals = option.find('=');
  require_input(equals != std::string_view::npos, "the option '{}' is not of the form KEY=VALUE",
                option);
  const std::string_view key = option.substr(0, equals);
  const auto knows = [&](const OptimizerSettings& settings) { return has_option(settings, key); };
  // An option that none of them has is left for `set_option` to refuse.
  const bool is_known = std::ranges::any_of(optimizers, knows);
  for (OptimizerSettings& settings : optimizers) {
    if (knows(settings) || !is_known) set_option(settings, key, option.substr(equals + 1));
  }
}

std::vector<OptimizerSettings> optimizers_of(const Request& request, const Problem& problem) {
  std::vector<std::string> names = request.optimizers;
  if (names.empty()) {
    std::ranges::copy_if(optimizer_names(), std::back_inserter(names), is_element_wise);
  }
  std::vector<OptimizerSettings> optimizers;
  for (const std::string& name : names) {
    const OptimizerSettings settings = optimizer_defaults(name);
    require_input(std::ranges::count(optimizers, settings.name, &OptimizerSettings::name) == 0,
                  "optimizer {} is named twice", settings.name);
    require_input(
        !problem.has_many_starts || is_element_wise(settings.name),
        "optimizer {} moves whole matrices, so it cannot run the starts of {} side by side",
        settings.name, problem.name);
    optimizers.push_back(settings);
  }
  for (const std::string& option : request.options) set_where_known(optimizers, option);
  return optimizers;
}

/// Of equally good rates, the first.
Trial best_trial(const Problem& problem, const Device& device, OptimizerSettings settings,
                 int steps) {
  std::vector<Trial> trials;
  for (const double rate : problem.rates) {
    settings.lr = rate;
    trials.push_back(problem.run(device, settings, steps));
  }
  return *std::ranges::min_element(trials, {}, [](const Trial& trial) {
    return trial.diverged || std::isnan(trial.cost) ? HUGE_VAL : trial.cost;
  });
}

}  // namespace

Comparison compare(const Request& request) {
  const Problem& problem = problem_named(request.function);
  const int steps = request.steps.value_or(problem.steps);
  require_input(0 < steps && steps <= kMostSteps, "steps is {}, but must be from 1 to {}", steps,
                kMostSteps);
  const std::vector<OptimizerSettings> optimizers = optimizers_of(request, problem);
  const bool is_rate_given = std::ranges::any_of(
      request.options, [](const std::string& option) { return option.starts_with("lr="); });
  check_output_folder(request.out);
  const Device device = open_hardware({.device = request.device, .precision = "fp32"}).device;

  Comparison comparison{.problem = &problem, .steps = steps, .options = request.options};
  for (const OptimizerSettings& settings : optimizers) {
    comparison.trials.push_back(is_rate_given ? problem.run(device, settings, steps)
                                              : best_trial(problem, device, settings, steps));
  }
  return comparison;
}

std::filesystem::path save(const Comparison& comparison, const std::filesystem::path& requested) {
  const std::string name(comparison.problem->name);
  std::filesystem::path folder = create_output_folder(requested, "runs/landscape/" + name);
  write_file_atomically(folder / "paths.csv", paths_as_csv(comparison));
  write_file_atomically(folder / (name + ".svg"), draw_as_svg(comparison));
  return folder;
}

}  // namespace rankfold::landscape
