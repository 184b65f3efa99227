// Average pooling of one pixel, for the `Lanes` of either back end.
#pragma once

#include "kernels/average_pool.h"
#include "kernels/math/window.h"

namespace rankfold::math {

RANKFOLD_INLINE Extent window_between(const Shape& input, const Shape& output) {
  return {input.h / output.h, input.w / output.w};
}

template <class Lanes, class T = typename Lanes::Values>
RANKFOLD_INLINE void write_average(const AveragePoolForward& op, Lanes lanes,
                                   const typename Lanes::Norm& norm, Pixel output) {
  const View& raw = op.input.raw;
  const Extent window = window_between(raw.shape, op.output.shape);
  const int corner =
      pixel_index(raw.shape, output.image, output.row * window.h, output.column * window.w);
  T sum(0.0F);
  for (int row = 0; row < window.h; ++row) {
    for (int column = 0; column < window.w; ++column) {
      sum += norm.value_of(lanes.read(raw, corner + row * raw.shape.w + column));
    }
  }
  lanes.write(sum * T(1.0F / static_cast<float>(window.h * window.w)), op.output, output.index);
}

class AverageGather {
 public:
  explicit AverageGather(const AveragePoolBackward& op)
      : gradient_(op.output_gradient),
        window_(window_between(op.input.raw.shape, gradient_.shape)),
        share_(1.0F / static_cast<float>(window_.h * window_.w)) {}

  template <class Lanes>
  RANKFOLD_INLINE auto operator()(Lanes lanes, Pixel input) const {
    const int output =
        pixel_index(gradient_.shape, input.image, input.row / window_.h, input.column / window_.w);
    return lanes.read(gradient_, output) * typename Lanes::Values(share_);
  }

 private:
  View gradient_;
  Extent window_;
  float share_;
};

}  // namespace rankfold::math
