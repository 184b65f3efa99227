// Activation functions and their derivatives.
#pragma once

#include <cstdint>

#include "kernels/math/scalar.h"

namespace rankfold {

enum class Nonlinearity : uint8_t { kNone, kSilu, kRelu };

namespace math {

template <class T>
RANKFOLD_INLINE T activate(Nonlinearity kind, T z) {
  if (kind == Nonlinearity::kSilu) return z * sigmoid(z);
  if (kind == Nonlinearity::kRelu) return select(z < T(0.0F), T(0.0F), z);  // keeps a NaN
  return z;
}

template <class T>
RANKFOLD_INLINE T activation_slope(Nonlinearity kind, T z) {
  if (kind == Nonlinearity::kSilu) {
    const T gate = sigmoid(z);
    return gate * mul_add(z, T(1.0F) - gate, T(1.0F));
  }
  if (kind == Nonlinearity::kRelu) return select(z > T(0.0F), T(1.0F), T(0.0F));
  return T(1.0F);
}

}  // namespace math
}  // namespace rankfold
