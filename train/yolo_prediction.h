// The whole job of `rankfold predict` for a detector.
#pragma once

#include <filesystem>
#include <optional>

#include "io/checkpoint.h"
#include "train/detection_predictor.h"
#include "train/setup.h"

namespace rankfold {

/// A classifier heeds only `source` and `hardware`.
struct Prediction {
  /// A picture, or a folder of them.
  std::filesystem::path source;
  /// Whether to write the pictures with their detections drawn, and where.
  bool draws = true;
  std::filesystem::path out;
  /// The checkpoint's, unless given.
  std::optional<int> imgsz;
  /// Its `imgsz` and `chains` are filled in.
  DetectionPredictor::Options options;
  HardwareRequest hardware;
};

struct PredictedPicture {
  std::filesystem::path path;
  ImageSize size;
  std::vector<Detection> detections;
};

struct YoloPredictionResult {
  std::vector<std::string> class_names;
  std::vector<PredictedPicture> pictures;
};

YoloPredictionResult predict(const Detector& detector, const Prediction& job);

}  // namespace rankfold
