// Detectors in files. docs/checkpoints.md describes the format.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "models/yolov8.h"

namespace rankfold {

/// A network, with its parameters' host values, and what is needed to use it.
struct Detector {
  std::unique_ptr<YoloV8> net;
  /// Empty if it came from a bare state dict.
  std::vector<std::string> class_names;
  /// The size at which it was trained.
  int imgsz = 640;

  /// `class_names`, or else class_0, class_1, ...
  std::vector<std::string> display_names() const;
};

/// Reads a checkpoint or a bare state dict with Ultralytics' names. Every parameter must be there
/// and be finite, and nothing else may be; otherwise that is an `InputError` naming the file.
Detector load_detector(const std::filesystem::path& path);

/// Atomically.
void save_detector(const std::filesystem::path& path, const Detector& detector);

}  // namespace rankfold
