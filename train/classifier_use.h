// The whole jobs of `rankfold val` and `rankfold predict` for a classifier.
#pragma once

#include "train/class_evaluator.h"
#include "train/class_metrics.h"
#include "train/yolo_prediction.h"
#include "train/yolo_validation.h"

namespace rankfold {

/// Also tells the user what was left out.
ClassDataset load_class_dataset(const std::filesystem::path& path);

ClassificationMetrics score(const Classifier& classifier, const LabelledPictures& pictures,
                            const Hardware& hardware, const ClassEvaluator::Options& options);

struct ClassifierValidationResult {
  std::vector<std::string> class_names;
  ClassificationMetrics metrics;
};

/// On the test split, or on all pictures of a set that has no splits.
ClassifierValidationResult validate(const Classifier& classifier, const Validation& job);

struct ClassifiedPicture {
  struct Guess {
    int class_id = 0;
    float confidence = 0;
  };

  std::filesystem::path path;
  ImageSize size;
  /// Up to five, best first.
  std::vector<Guess> guesses;
};

struct ClassifierPredictionResult {
  std::vector<std::string> class_names;
  std::vector<ClassifiedPicture> pictures;
};

ClassifierPredictionResult predict(const Classifier& classifier, const Prediction& job);

}  // namespace rankfold
