// Runs a classifier over a set of pictures, again whenever its weights have changed.
#pragma once

#include "io/checkpoint.h"
#include "io/class_loader.h"
#include "train/inference.h"

namespace rankfold {

class ClassEvaluator {
 public:
  struct Options {
    int batch = 128;
    ChainMode chains = ChainMode::kCheapest;
  };

  /// `classifier`, `weights` and `arena` must outlive this.
  ClassEvaluator(const Classifier& classifier, const Weights& weights,
                 const LabelledPictures& pictures, Arena& arena, const Options& options);
  ClassEvaluator(const ClassEvaluator&) = delete;
  ClassEvaluator& operator=(const ClassEvaluator&) = delete;

  /// A row for each picture.
  std::vector<float> log_probabilities();

 private:
  ClassLoader loader_;
  /// For a whole batch.
  Tensor output_;
  Inference inference_;
};

}  // namespace rankfold
