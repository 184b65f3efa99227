#include "train/recipe.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace rankfold {
namespace {

constexpr double kWeightDecay = 0.0005;
constexpr int64_t kMostUpdatesForAdamW = 10000;

double detection_rate(const OptimizerSettings& optimizer, const RecipeJob& job) {
  const bool is_adaptive = has_option(optimizer, "beta2");
  const bool is_pnm = has_option(optimizer, "beta0");
  // Steps as far as SGD does at 0.01 with a momentum of 0.937.
  if (optimizer.name == "pnm") return 0.35;
  // The PNM family's own rates suit fresh weights, and wreck trained ones.
  if (!is_adaptive || (is_pnm && !job.is_fine_tuning)) return optimizer.lr;
  const double adams = std::round(0.01 / (4 + job.classes) * 1e6) / 1e6;
  // Positive-negative momentum and friction each about halve a step.
  return adams * (is_pnm ? 2 : 1) * (optimizer.name.starts_with("diff") ? 2 : 1);
}

std::string detection_optimizer(const RecipeRequest& request, const RecipeJob& job) {
  if (request.optimizer != "auto") return request.optimizer;
  const Schedule& schedule = request.schedule;
  const int samples_per_update = std::max(schedule.batch_size, schedule.nominal_batch_size);
  const int64_t updates = int64_t{ceil_div(job.pictures, samples_per_update)} * schedule.epochs;
  return updates > kMostUpdatesForAdamW ? "musgd" : "adamw";
}

bool is_sgd(const OptimizerSettings& optimizer) {
  return optimizer.name == "sgd" || optimizer.name == "musgd";
}

/// Lays the user's values over a task's defaults for the optimizer and the length of warm-up.
TrainingRecipe settle(const RecipeRequest& request, const RecipeJob& job,
                      OptimizerSettings optimizer, double warmup_epochs) {
  if (is_sgd(optimizer)) optimizer.nesterov = true;
  optimizer.lr = request.lr.value_or(optimizer.lr);
  optimizer.weight_decay = request.weight_decay.value_or(optimizer.weight_decay);
  for (const std::string_view option : request.optimizer_options) {
    const size_t equals = option.find('=');
    require_input(equals != std::string_view::npos, "optimizer option '{}' is not KEY=VALUE",
                  option);
    set_option(optimizer, option.substr(0, equals), option.substr(equals + 1));
  }
  TrainingRecipe recipe{checked(optimizer), request.schedule, checked(request.step)};
  Schedule& schedule = recipe.schedule;
  schedule.lr0 = recipe.optimizer.lr;
  schedule.momentum = schedule.warmup_momentum = recipe.optimizer.momentum;
  schedule.warmup_epochs = request.warmup_epochs.value_or(warmup_epochs);
  schedule.warmup_bias_lr = request.warmup_bias_lr.value_or(0);
  schedule.batches_per_epoch = ceil_div(job.pictures, schedule.batch_size);
  controls_of_epoch(schedule, 0);  // checks the ranges
  return recipe;
}

}  // namespace

TrainingRecipe detection_recipe(const RecipeRequest& request, const RecipeJob& job) {
  constexpr Schedule kUsual;
  OptimizerSettings optimizer = optimizer_defaults(detection_optimizer(request, job));
  if (is_sgd(optimizer)) optimizer.momentum = kUsual.momentum;
  optimizer.lr = detection_rate(optimizer, job);
  optimizer.weight_decay = kWeightDecay;
  TrainingRecipe recipe = settle(request, job, optimizer, kUsual.warmup_epochs);
  if (is_sgd(optimizer)) recipe.schedule.warmup_momentum = kUsual.warmup_momentum;
  if (request.optimizer != "auto" && !request.warmup_bias_lr) {
    // The usual start is ten times SGD's usual rate. Beside a lower rate it would wreck trained
    // weights.
    recipe.schedule.warmup_bias_lr = std::min(kUsual.warmup_bias_lr, 10 * recipe.schedule.lr0);
  }
  return recipe;
}

RecipeRequest usual_classification_request() {
  return {.optimizer = "sgd",
          .schedule = {.lrf = 0,
                       .curve = RateCurve::kCosine,
                       .is_smooth = true,
                       .epochs = 200,
                       .batch_size = 128,
                       .least_warmup_batches = 0},
          .step = {.statistic_momentum = 0.1, .average_decay = 0, .decays_all = true}};
}

TrainingRecipe classification_recipe(const RecipeRequest& request, const RecipeJob& job) {
  OptimizerSettings optimizer = optimizer_defaults(request.optimizer);
  const Schedule& schedule = request.schedule;
  const double warmup_epochs = std::min(5.0, 0.3 * schedule.epochs);
  if (optimizer.name == "sgd") optimizer.lr = 0.1;
  if (optimizer.name == "sgd" || optimizer.name == "pnm") {
    // Their rates suit CIFAR's 5 x 391 batches of warm-up. After far fewer they blow a fresh net
    // up.
    constexpr double kFullWarmup = 1955;
    const double batches = warmup_epochs * ceil_div(job.pictures, schedule.batch_size);
    optimizer.lr *= std::min(1.0, std::sqrt(batches / kFullWarmup));
  }
  if (job.is_fine_tuning) optimizer.lr /= 10;
  if (optimizer.weight_decay == 0) optimizer.weight_decay = kWeightDecay;
  TrainingRecipe recipe = settle(request, job, optimizer, warmup_epochs);
  recipe.schedule.nominal_batch_size = recipe.schedule.batch_size;
  return recipe;
}

}  // namespace rankfold
