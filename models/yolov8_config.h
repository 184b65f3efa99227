// The sizes of a YOLOv8 detector.
#pragma once

#include <map>
#include <string_view>

#include "core/host_tensor.h"

namespace rankfold {

struct YoloV8Config {
  struct Layer {
    int width = 0;
    /// For a C2f block.
    int units = 0;

    friend bool operator==(const Layer&, const Layer&) = default;
  };

  /// By Ultralytics' layer number, for the layers that have parameters, the head apart.
  std::map<int, Layer> layers;
  int classes = 0;

  /// "yolov8n", "yolov8s", "yolov8m", "yolov8l" or "yolov8x".
  static YoloV8Config named(std::string_view name, int classes);

  /// From the shapes of the tensors, which is all that a bare state dict has. Throws `InputError`
  /// if they are not a YOLOv8 detector's.
  static YoloV8Config of_state(const StateDict& state);

  /// As `named` takes it, or "yolov8-custom" for other widths.
  std::string name() const;
};

}  // namespace rankfold
