// Finds the objects in one picture after another.
#pragma once

#include <vector>

#include "io/letterbox.h"
#include "models/yolov8.h"
#include "train/detection_validator.h"
#include "train/inference.h"

namespace rankfold {

class DetectionPredictor {
 public:
  struct Options {
    int imgsz = 640;
    NmsOptions nms;
    int most_detections = kMostDetections;
    ChainMode chains = ChainMode::kCheapest;
  };

  /// `net` must outlive this.
  DetectionPredictor(YoloV8& net, const Device& device, DType precision, const Options& options);
  DetectionPredictor(const DetectionPredictor&) = delete;
  DetectionPredictor& operator=(const DetectionPredictor&) = delete;

  /// In the picture's own pixels, by falling confidence.
  std::vector<Detection> detect(const Image& picture);

 private:
  Weights weights_;
  Arena arena_;
  PictureInput input_;
  RaggedTensor<Detection> detections_;
  Inference inference_;
};

}  // namespace rankfold
