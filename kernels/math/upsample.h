// Upsampling of one pixel, for the `Lanes` of either back end.
#pragma once

#include "kernels/math/window.h"

namespace rankfold::math {

/// The first of the 2 x 2 pixels of `large` that stand for `pixel`.
RANKFOLD_INLINE int upsampled_corner(const Shape& large, Pixel pixel) {
  return pixel_index(large, pixel.image, 2 * pixel.row, 2 * pixel.column);
}

template <class Lanes>
RANKFOLD_INLINE void write_upsampled(Lanes lanes, typename Lanes::Values values, const View& output,
                                     Pixel pixel) {
  const int top = upsampled_corner(output.shape, pixel);
  const int bottom = top + output.shape.w;
  lanes.write(values, output, top);
  lanes.write(values, output, top + 1);
  lanes.write(values, output, bottom);
  lanes.write(values, output, bottom + 1);
}

struct UpsampleGather {
  View gradient;

  template <class Lanes>
  RANKFOLD_INLINE auto operator()(Lanes lanes, Pixel pixel) const {
    const int top = upsampled_corner(gradient.shape, pixel);
    const int bottom = top + gradient.shape.w;
    return (lanes.read(gradient, top) + lanes.read(gradient, top + 1)) +
           (lanes.read(gradient, bottom) + lanes.read(gradient, bottom + 1));
  }
};

}  // namespace rankfold::math
