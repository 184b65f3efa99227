#include "train/yolo_recipe.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace rankfold {
namespace {

constexpr double kWeightDecay = 0.0005;
constexpr int64_t kMostUpdatesForAdamW = 10000;

/// How much higher than Adam's a rate must be to move the weights as far; empty for the rules that
/// do not scale their steps by the gradient's size.
std::optional<double> rate_relative_to_adam(const OptimizerSettings& optimizer) {
  if (!has_option(optimizer, "beta2")) return std::nullopt;
  return has_option(optimizer, "beta0") ? 2 : 1;
}

double default_rate(const OptimizerSettings& optimizer, const RecipeJob& job) {
  const std::optional<double> factor = rate_relative_to_adam(optimizer);
  // Rates that suit fresh weights wreck trained ones.
  if (!factor || (!job.is_fine_tuning && *factor != 1)) return optimizer.lr;
  return *factor * std::round(0.01 / (4 + job.classes) * 1e6) / 1e6;
}

std::string name_of_optimizer(const RecipeRequest& request, const RecipeJob& job) {
  if (request.optimizer != "auto") return request.optimizer;
  const Schedule& schedule = request.schedule;
  const int samples_per_update = std::max(schedule.batch_size, schedule.nominal_batch_size);
  const int64_t updates = int64_t{ceil_div(job.pictures, samples_per_update)} * schedule.epochs;
  return updates > kMostUpdatesForAdamW ? "sgd" : "adamw";
}

}  // namespace

YoloRecipe choose_recipe(const RecipeRequest& request, const RecipeJob& job) {
  YoloRecipe recipe{optimizer_defaults(name_of_optimizer(request, job)), request.schedule};
  OptimizerSettings& optimizer = recipe.optimizer;
  Schedule& schedule = recipe.schedule;

  const bool is_sgd = optimizer.name == "sgd" || optimizer.name == "musgd";
  if (is_sgd) optimizer.momentum = schedule.momentum;
  if (optimizer.name == "sgd") optimizer.nesterov = true;
  optimizer.lr = request.lr.value_or(default_rate(optimizer, job));
  optimizer.weight_decay = request.weight_decay.value_or(kWeightDecay);
  for (const std::string_view option : request.optimizer_options) {
    const size_t equals = option.find('=');
    require_input(equals != std::string_view::npos, "optimizer option '{}' is not KEY=VALUE",
                  option);
    set_option(optimizer, option.substr(0, equals), option.substr(equals + 1));
  }
  optimizer = checked(optimizer);

  schedule.lr0 = optimizer.lr;
  schedule.momentum = optimizer.momentum;
  if (!is_sgd) schedule.warmup_momentum = optimizer.momentum;
  // The biases' fast start is made for SGD: an adaptive rule would move each by 0.1 a step.
  const bool starts_biases_fast = is_sgd && request.optimizer != "auto";
  schedule.warmup_bias_lr =
      request.warmup_bias_lr.value_or(starts_biases_fast ? schedule.warmup_bias_lr : 0);
  schedule.batches_per_epoch = ceil_div(job.pictures, schedule.batch_size);
  controls_of_epoch(schedule, 0);  // checks the ranges
  return recipe;
}

}  // namespace rankfold
