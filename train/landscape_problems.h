// The test problems on which optimizers are compared. docs/optimizers.md gives their protocols.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/device.h"
#include "optim/settings.h"
#include "train/landscape_contours.h"
#include "train/run_folder.h"

namespace rankfold::landscape {

/// One optimizer's run at one rate.
struct Trial {
  OptimizerSettings settings;
  /// The first two coordinates, from step 0 until the run ends or diverges.
  std::vector<Point> path;
  /// The function's value, or the regret so far, at each point of `path`.
  std::vector<double> values;
  /// Where there are many starts, `path` is that of the first, and all of them end here.
  std::vector<Point> ends;
  bool diverged = false;
  /// What the protocol reports; NaN for what was not reached.
  Columns figures;
  /// The best rate has the lowest.
  double cost = 0;
};

struct Problem {
  std::string_view name;
  std::string_view title;
  /// Explains the figures.
  std::string_view caption;
  int steps = 0;
  /// Those that are tried, in ascending order.
  std::vector<double> rates;
  bool has_many_starts = false;
  /// For the functions of two variables.
  std::optional<Surface> surface;
  Trial (*run)(const Device& device, const OptimizerSettings& settings, int steps) = nullptr;
};

std::vector<std::string> problem_names();

/// Throws `InputError` for an unknown name.
const Problem& problem_named(std::string_view name);

}  // namespace rankfold::landscape
