// Norm and activation (kernels/operands.h) for a vector of neighbouring channels, of which only
// some may have them.
#pragma once

#include "kernels/math/activation.h"

namespace rankfold::math {

template <class T, class Mask>
struct LaneNorm {
  T scale;
  T shift;
  Mask applies;
  bool applies_anywhere;
  Nonlinearity nonlinearity;

  RANKFOLD_INLINE T value_of(T raw) const {
    if (!applies_anywhere) return raw;
    return select(applies, activate(nonlinearity, mul_add(scale, raw, shift)), raw);
  }

  /// Turns the gradient of the values into dz.
  RANKFOLD_INLINE T finish(T gradient, T raw) const {
    const T slope = activation_slope(nonlinearity, mul_add(scale, raw, shift));
    return select(applies, gradient * slope, gradient);
  }
};

}  // namespace rankfold::math
