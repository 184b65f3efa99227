// Each transform applies one small matrix to the columns of a patch and then to its rows, for one
// vector of channels at a time. Loads and stores are the limit.
#include "kernels/cpu/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {

using winograd::kPatch;
using winograd::Patches;
using winograd::Planes;

namespace {

// The interpolation points are 0, a, -a, b, -b and infinity. With a and b on either side of 1 the
// powers stay balanced, and the error is a fraction of that with the usual 1 and 2. These values,
// and their powers, are exact in binary.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kA2 = kA * kA;
constexpr float kB2 = kB * kB;

// The reciprocals of the products of each point's differences from the others.
constexpr float kWeightOf0 = 1 / (kA2 * kB2);
constexpr float kWeightOfA = 1 / (2 * kA2 * (kA2 - kB2));
constexpr float kWeightOfB = 1 / (2 * kB2 * (kB2 - kA2));

inline Floats times(float factor, Floats value) { return Floats(factor) * value; }
inline Floats times_plus(float factor, Floats value, Floats addend) {
  return mul_add(Floats(factor), value, addend);
}

/// B^T
struct InputMatrix {
  static constexpr int kFrom = 6;
  static constexpr int kTo = 6;

  static void apply(const Floats* d, Floats* to) {
    const Floats even_a = times_plus(-kB2, d[2], d[4]);
    const Floats odd_a = times_plus(-kB2, d[1], d[3]);
    const Floats even_b = times_plus(-kA2, d[2], d[4]);
    const Floats odd_b = times_plus(-kA2, d[1], d[3]);
    to[0] = times_plus(kA2 * kB2, d[0], times_plus(-kA2, d[2], even_a));
    to[1] = times_plus(kA, odd_a, even_a);
    to[2] = times_plus(-kA, odd_a, even_a);
    to[3] = times_plus(kB, odd_b, even_b);
    to[4] = times_plus(-kB, odd_b, even_b);
    to[5] = times_plus(-kA2, odd_a, times_plus(-kB2, d[3], d[5]));
  }
};

/// A: the values of a cubic at the points.
struct OutputMatrix {
  static constexpr int kFrom = 4;
  static constexpr int kTo = 6;

  static void apply(const Floats* y, Floats* to) {
    const Floats even_a = times_plus(kA2, y[2], y[0]);
    const Floats odd_a = times_plus(kA2, y[3], y[1]);
    const Floats even_b = times_plus(kB2, y[2], y[0]);
    const Floats odd_b = times_plus(kB2, y[3], y[1]);
    to[0] = y[0];
    to[1] = times_plus(kA, odd_a, even_a);
    to[2] = times_plus(-kA, odd_a, even_a);
    to[3] = times_plus(kB, odd_b, even_b);
    to[4] = times_plus(-kB, odd_b, even_b);
    to[5] = y[3];
  }
};

/// A^T
struct OutputAdjoint {
  static constexpr int kFrom = 6;
  static constexpr int kTo = 4;

  static void apply(const Floats* m, Floats* to) {
    const Floats even_a = m[1] + m[2];
    const Floats odd_a = times(kA, m[1] - m[2]);
    const Floats even_b = m[3] + m[4];
    const Floats odd_b = times(kB, m[3] - m[4]);
    to[0] = m[0] + even_a + even_b;
    to[1] = odd_a + odd_b;
    to[2] = times_plus(kA2, even_a, times(kB2, even_b));
    to[3] = times_plus(kA2, odd_a, times_plus(kB2, odd_b, m[5]));
  }
};

/// G: the weighted values of a quadratic at the points.
struct WeightMatrix {
  static constexpr int kFrom = 3;
  static constexpr int kTo = 6;

  static void apply(const Floats* g, Floats* to) {
    const Floats even_a = times_plus(kA2, g[2], g[0]);
    const Floats even_b = times_plus(kB2, g[2], g[0]);
    to[0] = times(kWeightOf0, g[0]);
    to[1] = times(kWeightOfA, times_plus(kA, g[1], even_a));
    to[2] = times(kWeightOfA, times_plus(-kA, g[1], even_a));
    to[3] = times(kWeightOfB, times_plus(kB, g[1], even_b));
    to[4] = times(kWeightOfB, times_plus(-kB, g[1], even_b));
    to[5] = g[2];
  }
};

/// G^T
struct WeightAdjoint {
  static constexpr int kFrom = 6;
  static constexpr int kTo = 3;

  static void apply(const Floats* u, Floats* to) {
    const Floats even_a = times(kWeightOfA, u[1] + u[2]);
    const Floats even_b = times(kWeightOfB, u[3] + u[4]);
    to[0] = times_plus(kWeightOf0, u[0], even_a + even_b);
    to[1] = times_plus(kWeightOfA * kA, u[1] - u[2], times(kWeightOfB * kB, u[3] - u[4]));
    to[2] = times_plus(kA2, even_a, times_plus(kB2, even_b, u[5]));
  }
};

/// A square of vectors.
struct Square {
  float* data = nullptr;
  int64_t row_pitch = 0;
  int64_t column_pitch = 0;
};

Square square_in(const Planes& planes, int row, int side) {
  return {planes.data + row * planes.row_pitch, side * planes.plane_pitch, planes.plane_pitch};
}

/// to = M from M^T, for each vector among the `count` floats that start at each element.
template <class Matrix>
HWY_FLATTEN HWY_NOINLINE void transform(const Square from, const Square to, int count) {
  for (int at = 0; at < count; at += kLanes) {
    Floats halfway[Matrix::kTo][Matrix::kFrom];
    Floats before[Matrix::kFrom];
    Floats after[Matrix::kTo];
    const float* source = from.data + at;
    for (int column = 0; column < Matrix::kFrom; ++column, source += from.column_pitch) {
      RANKFOLD_UNROLLED for (int i = 0; i < Matrix::kFrom; ++i) {
        before[i] = load(source + i * from.row_pitch);
      }
      Matrix::apply(before, after);
      RANKFOLD_UNROLLED for (int i = 0; i < Matrix::kTo; ++i) halfway[i][column] = after[i];
    }
    float* target = to.data + at;
    for (int row = 0; row < Matrix::kTo; ++row, target += to.row_pitch) {
      Matrix::apply(halfway[row], after);
      RANKFOLD_UNROLLED for (int i = 0; i < Matrix::kTo; ++i) {
        store(after[i], target + i * to.column_pitch);
      }
    }
  }
}

template <class Matrix>
void transform_patches(const Patches& patches, const Planes& planes) {
  const Tile& tile = patches.tile;
  int index = 0;
  for (int image = 0; image < patches.count.n; ++image) {
    for (int y = 0; y < patches.count.h; ++y) {
      for (int x = 0; x < patches.count.w; ++x) {
        const Square pixels{tile.at(image, y * kPatch, x * kPatch), tile.offset(0, 1, 0),
                            tile.pitch};
        const Square positions = square_in(planes, index++, 6);
        if constexpr (Matrix::kTo == kPatch) {
          transform<Matrix>(positions, pixels, patches.channels);
        } else {
          transform<Matrix>(pixels, positions, patches.channels);
        }
      }
    }
  }
}

}  // namespace

void transform_inputs(const Patches& from, const Planes& to) {
  transform_patches<InputMatrix>(from, to);
}

void transform_outputs(const Patches& from, const Planes& to) {
  transform_patches<OutputMatrix>(from, to);
}

void restore_outputs(const Planes& from, const Patches& to) {
  transform_patches<OutputAdjoint>(to, from);
}

void transform_weights(const Planes& taps, int count, const Planes& positions) {
  transform<WeightMatrix>(square_in(taps, 0, 3), square_in(positions, 0, 6), count);
}

void restore_weights(const Planes& positions, int count, const Planes& taps) {
  transform<WeightAdjoint>(square_in(positions, 0, 6), square_in(taps, 0, 3), count);
}

}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold::cpu {

HWY_EXPORT(transform_inputs);
HWY_EXPORT(transform_outputs);
HWY_EXPORT(restore_outputs);
HWY_EXPORT(transform_weights);
HWY_EXPORT(restore_weights);

void winograd::transform_inputs(const Patches& from, const Planes& to) {
  HWY_DYNAMIC_DISPATCH(transform_inputs)(from, to);
}

void winograd::transform_outputs(const Patches& from, const Planes& to) {
  HWY_DYNAMIC_DISPATCH(transform_outputs)(from, to);
}

void winograd::restore_outputs(const Planes& from, const Patches& to) {
  HWY_DYNAMIC_DISPATCH(restore_outputs)(from, to);
}

void winograd::transform_weights(const Planes& taps, int count, const Planes& positions) {
  HWY_DYNAMIC_DISPATCH(transform_weights)(taps, count, positions);
}

void winograd::restore_weights(const Planes& positions, int count, const Planes& taps) {
  HWY_DYNAMIC_DISPATCH(restore_weights)(positions, count, taps);
}

}  // namespace rankfold::cpu
#endif
