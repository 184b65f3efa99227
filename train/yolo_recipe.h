// YOLOv8's choice of optimizer and schedule. A value that the user gave always wins.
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
  std::optional<double> warmup_bias_lr;
  /// The optimizer's other options, each as KEY=VALUE.
  std::vector<std::string> optimizer_options;
  /// Its rate, momentum, bias warm-up and batches per epoch are filled in.
  Schedule schedule;
};

struct RecipeJob {
  int pictures = 0;
  int classes = 0;
  bool is_fine_tuning = false;
};

struct YoloRecipe {
  OptimizerSettings optimizer;
  Schedule schedule;
};

/// Throws `InputError` for an unknown name or a value out of range.
YoloRecipe choose_recipe(const RecipeRequest& request, const RecipeJob& job);

}  // namespace rankfold
