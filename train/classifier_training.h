// The whole job of `train_cifar`.
#pragma once

#include "train/class_metrics.h"
#include "train/training_job.h"

namespace rankfold {

struct ClassifierTraining : TrainingJob {
  ClassifierTraining() : TrainingJob{.patience = 0, .recipe = usual_classification_request()} {}

  /// The share of the training pictures that is set aside for choosing the best epoch. With 0 the
  /// test pictures choose it; if there are none, the share is 0.1.
  double holdout = 0;
  bool augments = true;
};

struct ClassifierTrainingResult {
  std::filesystem::path folder;
  std::vector<std::string> class_names;
  /// Counting from 1.
  int best_epoch = 0;
  /// Of that epoch, on the test pictures if there are any.
  ClassificationMetrics metrics;
};

/// Every `InputError` comes before anything is written.
ClassifierTrainingResult train_classifier(const ClassifierTraining& job);

}  // namespace rankfold
