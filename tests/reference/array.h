// The dense float64 NHWC array on which the naive references work.
#pragma once

#include <vector>

#include "core/view.h"

namespace rankfold::reference {

struct Array {
  Shape shape;
  std::vector<double> values;

  Array() = default;
  explicit Array(Shape extents, double fill = 0)
      : shape(extents), values(extents.elements(), fill) {}

  double& operator()(int n, int h, int w, int c) { return values[index(n, h, w, c)]; }
  double operator()(int n, int h, int w, int c) const { return values[index(n, h, w, c)]; }

  int64_t index(int n, int h, int w, int c) const {
    return ((int64_t{n} * shape.h + h) * shape.w + w) * shape.c + c;
  }
};

}  // namespace rankfold::reference
