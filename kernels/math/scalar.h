// The vocabulary of the formulas in this folder, for scalars. A formula is a template on its value
// type `T`; kernels/cpu/simd.h gives CPU vectors the same words. Formulas therefore branch on data
// only through `select`, and call these functions unqualified.
#pragma once

#include <cmath>
#include <concepts>

#include "core/portable.h"

namespace rankfold::math {

template <std::floating_point T>
RANKFOLD_INLINE T select(bool condition, T if_true, T if_false) {
  return condition ? if_true : if_false;
}

template <std::floating_point T>
RANKFOLD_INLINE T maximum(T a, T b) {
  return a > b ? a : b;
}

template <std::floating_point T>
RANKFOLD_INLINE T minimum(T a, T b) {
  return a < b ? a : b;
}

template <std::floating_point T>
RANKFOLD_INLINE T mul_add(T a, T b, T addend) {
  return a * b + addend;
}

using std::abs;
using std::exp;
using std::floor;
using std::log;
using std::sqrt;

template <class T>
RANKFOLD_INLINE T clamp(T value, T low, T high) {
  return minimum(maximum(value, low), high);
}

template <class T>
RANKFOLD_INLINE T sigmoid(T x) {
  return T(1.0F) / (T(1.0F) + exp(-x));
}

#ifdef __CUDA_ARCH__
/// Two special-function instructions, accurate to a few units in the last place.
__device__ __forceinline__ float sigmoid(float x) { return __fdividef(1.0F, 1.0F + __expf(-x)); }
#endif

}  // namespace rankfold::math
