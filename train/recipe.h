// How a run updates its weights. Each task has defaults, and a value that the user gave always
// wins.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "optim/schedule.h"
#include "optim/settings.h"

namespace rankfold {

/// As the user gave it.
struct RecipeRequest {
  std::string optimizer = "auto";
  std::optional<double> lr;
  std::optional<double> weight_decay;
  std::optional<double> warmup_epochs;
  std::optional<double> warmup_bias_lr;
  /// The optimizer's other options, each as KEY=VALUE.
  std::vector<std::string> optimizer_options;
  /// Its rate, momentum, warm-up and batches per epoch are filled in.
  Schedule schedule;
  StepSettings step;
};

struct RecipeJob {
  int pictures = 0;
  int classes = 0;
  bool is_fine_tuning = false;
};

struct TrainingRecipe {
  OptimizerSettings optimizer;
  Schedule schedule;
  StepSettings step;
};

/// These throw `InputError` for an unknown name or a value out of range.
TrainingRecipe detection_recipe(const RecipeRequest& request, const RecipeJob& job);
TrainingRecipe classification_recipe(const RecipeRequest& request, const RecipeJob& job);

/// The request that `classification_recipe` expects users to start from.
RecipeRequest usual_classification_request();

}  // namespace rankfold
