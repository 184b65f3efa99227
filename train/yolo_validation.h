// The whole job of `rankfold val` for a detector.
#pragma once

#include <filesystem>
#include <optional>

#include "io/checkpoint.h"
#include "train/detection_validator.h"
#include "train/setup.h"

namespace rankfold {

/// `imgsz` and `options` are for detectors, but for the batch size.
struct Validation {
  /// Where the model came from, for messages.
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

YoloValidationResult validate(const Detector& detector, const Validation& job);

}  // namespace rankfold
