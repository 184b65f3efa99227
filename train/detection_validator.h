// Scores a detector on a split.
#pragma once

#include <span>
#include <string>

#include "io/eval_loader.h"
#include "models/yolov8.h"
#include "train/detection_metrics.h"
#include "train/inference.h"

namespace rankfold {

/// A picture's detections beyond these many are dropped.
inline constexpr int kMostDetections = 300;

struct DetectionScores {
  DetectionMetrics metrics;
  /// The mean over batches.
  DetectionLossTerms loss;
};

class DetectionValidator {
 public:
  struct Options {
    int imgsz = 640;
    /// The same during training and on its own, so that both give the same scores.
    int batch = 16;
    bool rectangular = true;
    int most_detections = kMostDetections;
    ChainMode chains = ChainMode::kCheapest;
  };

  /// All that is passed by reference must outlive this.
  DetectionValidator(const YoloV8& net, const Weights& weights, const PictureCache& pictures,
                     Arena& arena, const Options& options);
  DetectionValidator(const DetectionValidator&) = delete;
  DetectionValidator& operator=(const DetectionValidator&) = delete;

  /// With the weights' present values.
  DetectionScores run();

 private:
  void record(Pass& pass, Shape shape);

  const YoloV8* net_;
  Device device_;
  int most_detections_;
  EvalLoader loader_;
  /// By the number of pictures in a batch.
  std::map<int, RaggedTensor<Detection>> detections_;
  DeviceQueue<DetectionLossTerms> losses_;
  Inference inference_;
};

/// A row for all classes, then one for each that has truths.
std::string format_table(const DetectionMetrics& metrics, std::span<const std::string> class_names);

}  // namespace rankfold
