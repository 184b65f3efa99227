// Models in files. docs/checkpoints.md describes the format.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "kernels/classification.h"
#include "models/classifier.h"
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

/// Likewise.
struct Classifier {
  std::unique_ptr<ClassifierNet> net;
  std::vector<std::string> class_names;
  InputScale scale;

  /// CIFAR-100's constants for 100 classes, and otherwise CIFAR-10's.
  static InputScale usual_scale(int classes);
  std::vector<std::string> display_names() const;
};

/// Reads a checkpoint, or a bare state dict with Ultralytics' or torchvision's names. Every
/// parameter must be there and be finite, and nothing else may be; otherwise that is an
/// `InputError` naming the file.
std::variant<Detector, Classifier> load_model(const std::filesystem::path& path);

/// These also refuse the other kind of model.
Detector load_detector(const std::filesystem::path& path);
Classifier load_classifier(const std::filesystem::path& path);

/// Atomically.
void save_detector(const std::filesystem::path& path, const Detector& detector);
void save_classifier(const std::filesystem::path& path, const Classifier& classifier);

}  // namespace rankfold
