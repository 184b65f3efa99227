// An optimizer's name and options, as users give them.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kernels/optimizer_step.h"

namespace rankfold {

struct OptimizerSettings : Hyperparameters {
  std::string name;
  /// These two are for the schedule, through which they reach the step.
  double lr = 0;
  double momentum = 0;
};

std::vector<std::string> optimizer_names();

/// Letter case does not matter. Throws `InputError` for an unknown name.
OptimizerSettings optimizer_defaults(std::string_view name);

bool has_option(const OptimizerSettings& settings, std::string_view key);

/// Throws `InputError`, and changes nothing, for an option that this optimizer lacks or a value
/// outside the option's range.
void set_option(OptimizerSettings& settings, std::string_view key, std::string_view value);

/// The key and value of each of this optimizer's options, as `set_option` takes them.
std::vector<std::pair<std::string, std::string>> options_in_force(
    const OptimizerSettings& settings);

/// For settings whose members were assigned directly: throws for a value as `set_option` would
/// have, and drops those of options that the optimizer lacks.
OptimizerSettings checked(const OptimizerSettings& settings);
StepSettings checked(const StepSettings& step);

}  // namespace rankfold
