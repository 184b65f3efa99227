// Pixels, and the index arithmetic of a window that slides over them.
#pragma once

#include "kernels/conv.h"

namespace rankfold::math {

/// `index` counts through all images, as `View::pixel` does.
struct Pixel {
  int index = 0;
  int image = 0;
  int row = 0;
  int column = 0;
};

RANKFOLD_INLINE Pixel pixel_at(const Shape& shape, int index) {
  const int line = index / shape.w;
  return {index, line / shape.h, line % shape.h, index % shape.w};
}

RANKFOLD_INLINE int pixel_index(const Shape& shape, int image, int row, int column) {
  return (image * shape.h + row) * shape.w + column;
}

/// Rows or columns from `begin` up to, but not including, `end`.
struct Interval {
  int begin = 0;
  int end = 0;

  RANKFOLD_INLINE Interval within(int size) const {
    return {begin > 0 ? begin : 0, end < size ? end : size};
  }
};

/// One direction of a `ConvGeometry`.
struct WindowAxis {
  int kernel = 1;
  int stride = 1;
  int padding = 0;

  /// The input under an output's first tap; it may lie in the padding.
  RANKFOLD_INLINE int origin(int output) const { return output * stride - padding; }

  RANKFOLD_INLINE Interval inputs_under(Interval outputs) const {
    return {origin(outputs.begin), origin(outputs.end - 1) + kernel};
  }
  RANKFOLD_INLINE Interval inputs_under(int output) const {
    return inputs_under({output, output + 1});
  }

  RANKFOLD_INLINE Interval outputs_over(int input) const {
    return {strides_in(input + padding - kernel) + 1, strides_in(input + padding) + 1};
  }

  /// Rounds down, for negative distances too. A stride is 1 or 2.
  RANKFOLD_INLINE int strides_in(int distance) const { return distance >> (stride - 1); }
};

RANKFOLD_INLINE WindowAxis vertical(const ConvGeometry& window) {
  return {window.kernel.h, window.stride.h, window.padding.h};
}

RANKFOLD_INLINE WindowAxis horizontal(const ConvGeometry& window) {
  return {window.kernel.w, window.stride.w, window.padding.w};
}

}  // namespace rankfold::math
