// Moves boxes of pixels between tensors and fp32 tiles in cache. All that is fused into a
// convolution (kernels/operands.h) happens on the way, once for each value.
#pragma once

#include <algorithm>

#include "kernels/math/window.h"

namespace rankfold::cpu {

/// Images, rows and columns.
struct Box {
  int n = 1;
  int h = 1;
  int w = 1;

  int volume() const { return n * h * w; }
};

using math::Interval;

/// Some channels of the pixels `origin + step * (y, x)` of a tensor. They may lie outside a
/// picture.
struct Window {
  Extent picture;
  Box origin{0, 0, 0};
  Box size;
  Extent step;
  ChannelRange channels;

  Interval rows_inside() const { return inside(origin.h, step.h, size.h, picture.h); }
  Interval columns_inside() const { return inside(origin.w, step.w, size.w, picture.w); }

  int64_t pixel(int image, int y, int x) const {
    const int64_t row = int64_t{origin.n + image} * picture.h + origin.h + step.h * y;
    return row * picture.w + origin.w + step.w * x;
  }

 private:
  static Interval inside(int first, int stride, int count, int limit) {
    const int end = std::min(count, ceil_div(std::max(0, limit - first), stride));
    return {std::min(end, ceil_div(std::max(0, -first), stride)), end};
  }
};

/// Pixels lie `pitch` floats apart: room for the channels of a window, usually as whole vectors.
/// What lies after the channels is undefined.
struct Tile {
  float* data = nullptr;
  int pitch = 0;
  /// The distance between rows, and then images, in pixels.
  int row_pixels = 0;
  int image_pixels = 0;

  static Tile dense(float* data, int pitch, Box size) {
    return {data, pitch, size.w, size.h * size.w};
  }
  int offset(int image, int row, int column) const {
    return (image * image_pixels + row * row_pixels + column) * pitch;
  }
  float* at(int image, int row, int column) const { return data + offset(image, row, column); }
};

/// The two rows of one part of `PartialSums`, to be added to.
struct SumRows {
  float* plain = nullptr;
  float* times_raw = nullptr;
};

/// Pixels outside the picture become 0.
void load_values(const ActivationView& input, const Window& window, const Tile& tile);
void load_gradient(const GradientSource& source, const Window& window, const Tile& tile);

/// Pixels outside the picture are left out.
void store_output(const ConvForward& op, const Window& window, const Tile& tile, SumRows sums);
void store_gradient(const ConvBackward& op, const Window& window, const Tile& tile, SumRows sums);

}  // namespace rankfold::cpu
