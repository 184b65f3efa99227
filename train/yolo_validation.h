// The whole job of `rankfold val` for a detector.
#pragma once

#include <filesystem>
#include <optional>

#include "train/detection_validator.h"
#include "train/setup.h"

namespace rankfold {

struct YoloValidation {
  std::filesystem::path weights;
  std::filesystem::path data;
  SplitName split = SplitName::kVal;
  /// The checkpoint's, unless given.
  std::optional<int> imgsz;
  /// Its `imgsz` and `chains` are filled in.
  DetectionValidator::Options options;
  HardwareRequest hardware;
};

struct YoloValidationResult {
  std::vector<std::string> class_names;
  DetectionMetrics metrics;
};

YoloValidationResult validate_yolo(const YoloValidation& job);

}  // namespace rankfold
