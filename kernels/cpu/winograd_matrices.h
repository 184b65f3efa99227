// The matrices of kernels/cpu/winograd.h along one axis, as the fewest multiply-adds. Each maps
// `kFrom` values of any type that speaks kernels/math/scalar.h to `kTo`.
#pragma once

#include "kernels/math/scalar.h"

namespace rankfold::cpu::winograd {

template <class T>
RANKFOLD_INLINE T times_plus(float factor, T value, T addend) {
  return mul_add(T(factor), value, addend);
}

template <int kFromSize, int kToSize>
struct Matrix {
  static constexpr int kFrom = kFromSize;
  static constexpr int kTo = kToSize;
};

/// F(4, 3), at the points 0, a, -a, b, -b and infinity. With a and b on either side of 1 the powers
/// stay balanced, which the usual 1 and 2 do not. These values and their powers are exact in
/// binary.
struct Level {
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kA2 = kA * kA;
  static constexpr float kB2 = kB * kB;
  // The reciprocals of the products of each point's differences from the others.
  static constexpr float kWeightOf0 = 1 / (kA2 * kB2);
  static constexpr float kWeightOfA = 1 / (2 * kA2 * (kA2 - kB2));
  static constexpr float kWeightOfB = 1 / (2 * kB2 * (kB2 - kA2));

  static constexpr int kSourceAdvance = 4;

  /// B^T
  struct Source : Matrix<6, 6> {
    template <class T>
    static RANKFOLD_INLINE void apply(const T* d, T* to) {
      const T even_a = times_plus(-kB2, d[2], d[4]);
      const T odd_a = times_plus(-kB2, d[1], d[3]);
      const T even_b = times_plus(-kA2, d[2], d[4]);
      const T odd_b = times_plus(-kA2, d[1], d[3]);
      to[0] = times_plus(-kB2, times_plus(-kA2, d[0], d[2]), even_b);
      to[1] = times_plus(kA, odd_a, even_a);
      to[2] = times_plus(-kA, odd_a, even_a);
      to[3] = times_plus(kB, odd_b, even_b);
      to[4] = times_plus(-kB, odd_b, even_b);
      to[5] = times_plus(-kA2, odd_a, times_plus(-kB2, d[3], d[5]));
    }
  };

  /// A: the values of a cubic at the points.
  struct Target : Matrix<4, 6> {
    template <class T>
    static RANKFOLD_INLINE void apply(const T* y, T* to) {
      const T even_a = times_plus(kA2, y[2], y[0]);
      const T odd_a = times_plus(kA2, y[3], y[1]);
      const T even_b = times_plus(kB2, y[2], y[0]);
      const T odd_b = times_plus(kB2, y[3], y[1]);
      to[0] = y[0];
      to[1] = times_plus(kA, odd_a, even_a);
      to[2] = times_plus(-kA, odd_a, even_a);
      to[3] = times_plus(kB, odd_b, even_b);
      to[4] = times_plus(-kB, odd_b, even_b);
      to[5] = y[3];
    }
  };

  struct TargetAdjoint : Matrix<6, 4> {
    template <class T>
    static RANKFOLD_INLINE void apply(const T* m, T* to) {
      const T even_a = m[1] + m[2];
      const T odd_a = T(kA) * (m[1] - m[2]);
      const T even_b = m[3] + m[4];
      const T odd_b = T(kB) * (m[3] - m[4]);
      to[0] = m[0] + even_a + even_b;
      to[1] = odd_a + odd_b;
      to[2] = times_plus(kA2, even_a, T(kB2) * even_b);
      to[3] = times_plus(kA2, odd_a, times_plus(kB2, odd_b, m[5]));
    }
  };

  /// G: the weighted values of a quadratic at the points.
  struct Weight : Matrix<3, 6> {
    template <class T>
    static RANKFOLD_INLINE void apply(const T* g, T* to) {
      const T even_a = times_plus(kA2, g[2], g[0]);
      const T even_b = times_plus(kB2, g[2], g[0]);
      to[0] = T(kWeightOf0) * g[0];
      to[1] = T(kWeightOfA) * times_plus(kA, g[1], even_a);
      to[2] = T(kWeightOfA) * times_plus(-kA, g[1], even_a);
      to[3] = T(kWeightOfB) * times_plus(kB, g[1], even_b);
      to[4] = T(kWeightOfB) * times_plus(-kB, g[1], even_b);
      to[5] = g[2];
    }
  };

  struct WeightAdjoint : Matrix<6, 3> {
    template <class T>
    static RANKFOLD_INLINE void apply(const T* u, T* to) {
      const T even_a = T(kWeightOfA) * (u[1] + u[2]);
      const T even_b = T(kWeightOfB) * (u[3] + u[4]);
      to[0] = times_plus(kWeightOf0, u[0], even_a + even_b);
      to[1] = times_plus(kWeightOfA * kA, u[1] - u[2], T(kWeightOfB * kB) * (u[3] - u[4]));
      to[2] = times_plus(kA2, even_a, times_plus(kB2, even_b, u[5]));
    }
  };
};

/// Stride 2. Positions 0 to 4 are F(4, 2) of the outer taps, at the points 0, 1, -1, 2 and
/// infinity. Positions 5 to 8 are the middle tap's four products.
///
/// The side with twice the pixels has `kStep` 2 and interleaves the two kinds: among sources the
/// outer taps' come first, and among targets the middle tap's.
template <int kSourceStep, int kTargetStep>
struct Strided {
  static constexpr int kSourceAdvance = 4 * kSourceStep;

  static constexpr int outer_source(int index) { return kSourceStep * index; }
  static constexpr int middle_source(int index) { return kSourceStep * index + kSourceStep - 1; }
  static constexpr int outer_target(int index) { return kTargetStep * index + kTargetStep - 1; }
  static constexpr int middle_target(int index) { return kTargetStep * index; }

  struct Source : Matrix<4 * kSourceStep + 1, 9> {
    template <class T>
    static RANKFOLD_INLINE void apply(const T* all, T* to) {
      const auto d = [all](int index) -> const T& { return all[outer_source(index)]; };
      to[3] = d(3) - d(1);
      to[0] = times_plus(2, d(0) - d(2), to[3]);
      to[1] = to[3] - (d(1) + d(2));
      to[2] = times_plus(3, d(1) - d(2), to[3]);
      to[4] = times_plus(-2, to[3], d(4) - d(2));

#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) to[5 + i] = all[middle_source(i)];
    }
  };

  struct Target : Matrix<4 * kTargetStep, 9> {
    template <class T>
    static RANKFOLD_INLINE void apply(const T* all, T* to) {
      const auto y = [all](int index) -> const T& { return all[outer_target(index)]; };
      const T even = y(0) + y(2);
      const T odd = y(1) + y(3);
      to[0] = y(0);
      to[1] = even + odd;
      to[2] = even - odd;
      to[3] = times_plus(2, times_plus(4, y(3), y(1)), times_plus(4, y(2), y(0)));
      to[4] = y(3);

#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) to[5 + i] = all[middle_target(i)];
    }
  };

  struct TargetAdjoint : Matrix<9, 4 * kTargetStep> {
    template <class T>
    static RANKFOLD_INLINE void apply(const T* m, T* to) {
      const T even = m[1] + m[2];
      const T odd = m[1] - m[2];
      const T outer[] = {even + (m[0] + m[3]), times_plus(2, m[3], odd), times_plus(4, m[3], even),
                         times_plus(8, m[3], odd + m[4])};

#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        to[middle_target(i)] = m[5 + i];
        to[outer_target(i)] = kTargetStep == 1 ? outer[i] + m[5 + i] : outer[i];
      }
    }
  };

  struct Weight : Matrix<3, 6> {
    template <class T>
    static RANKFOLD_INLINE void apply(const T* g, T* to) {
      to[0] = T(0.5F) * g[0];
      to[1] = T(-0.5F) * (g[0] + g[2]);
      to[2] = T(1 / 6.0F) * (g[2] - g[0]);
      to[3] = T(1 / 6.0F) * times_plus(2, g[2], g[0]);
      to[4] = g[2];
      to[5] = g[1];
    }
  };

  struct WeightAdjoint : Matrix<6, 3> {
    template <class T>
    static RANKFOLD_INLINE void apply(const T* u, T* to) {
      to[0] = times_plus(0.5F, u[0] - u[1], T(1 / 6.0F) * (u[3] - u[2]));
      to[1] = u[5];
      to[2] = times_plus(1 / 6.0F, times_plus(2, u[3], u[2]), times_plus(-0.5F, u[1], u[4]));
    }
  };
};

using Shrinking = Strided<2, 1>;
using Growing = Strided<1, 2>;

}  // namespace rankfold::cpu::winograd
