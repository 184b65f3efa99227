// What the training tools have in common.
#pragma once

#include <filesystem>

#include "train/setup.h"
#include "train/trainer.h"

namespace rankfold {

struct TrainingJob {
  std::filesystem::path data;
  /// A checkpoint or a bare state dict to start from.
  std::filesystem::path weights;
  /// If empty: that of `weights`, or the task's usual one.
  std::string model;
  std::filesystem::path out;
  uint64_t seed = 0;
  int patience = 100;
  RecipeRequest recipe;
  DecompositionRequest decomposition;
  HardwareRequest hardware;
};

/// Gives `net` all that fits of `source`, which is the model in `job.weights`.
void start_from(const TrainingJob& job, Module& source, const std::string& source_name,
                Module& net);

Settings settings_in_force(const TrainingJob& job, Module& net, const std::string& model,
                           const Hardware& hardware, const TrainingRecipe& recipe);

}  // namespace rankfold
