// The cases that bench_kernels times.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/tape.h"
#include "models/yolov8.h"

namespace rankfold::bench {

struct Setting {
  Device device;
  DType dtype = DType::kFloat32;
  int batch = 0;
  int imgsz = 0;
  YoloV8* net = nullptr;

  /// The channels that leave a layer of `net`.
  int width_of(int layer) const { return net->config().layers.at(layer).width; }

  /// Uniform in [-1, 1).
  Tensor random(Shape shape, DType type, Layout layout = Layout::kPadded) const;
};

struct Case {
  std::string name;
  /// How often a training step has this launch.
  int count = 1;
  double flops = 0;
  /// Records one launch.
  std::function<void(Tape&)> record;
  /// Optional. Records the same operation by cuDNN, or nothing where cuDNN cannot run it.
  std::function<void(Tape&)> record_by_cudnn;
};

using Cases = std::vector<Case> (*)(const Setting&);

/// Define one at namespace scope to add cases.
struct Registration {
  explicit Registration(Cases cases);
};

}  // namespace rankfold::bench
