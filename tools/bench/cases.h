// The cases that bench_kernels times.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/tape.h"

namespace rankfold::bench {

struct Setting {
  Device device;
  DType dtype = DType::kFloat32;
  int batch = 0;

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
};

using Cases = std::vector<Case> (*)(const Setting&);

/// Define one at namespace scope to add cases.
struct Registration {
  explicit Registration(Cases cases);
};

}  // namespace rankfold::bench
