// The transforms of Winograd's algorithms for 3x3 kernels. A patch of targets Y follows from a
// patch of sources d and a kernel g as
//
//   Y = A^T [(G g G^T) * (B^T d B)] A,   and so   dL/dg = G^T [(A dL/dY A^T) * (B^T d B)] G.
//
// Summed over channels, or over patches, each position of the elementwise product is one matrix
// product. A patch stands for 144 multiplications.
//
// With stride 1 this is F(4, 3) along each axis: 36 positions. With stride 2, the outer taps meet
// the pixels of one parity, as F(4, 2), and the middle tap meets the others, as they are: 5 + 4
// along each axis, or 81 positions. These share 36 transformed weights.
#pragma once

#include "kernels/cpu/conv_tiles.h"

namespace rankfold::cpu::winograd {

/// The side of a patch, in pixels of the smaller tensor.
inline constexpr int kPatch = 4;
inline constexpr int kTaps = 9;
inline constexpr int kWeightSide = 6;
inline constexpr int kWeightPlanes = kWeightSide * kWeightSide;

enum class Form {
  /// Stride 1: from 6x6 sources to 4x4 targets.
  kLevel,
  /// Stride 2: from 9x9 to 4x4.
  kShrinking,
  /// The transpose of stride 2 with padding 1: from 5x5 to 8x8.
  kGrowing,
};

inline int side_of(Form form) { return form == Form::kLevel ? 6 : 9; }
inline int positions_of(Form form) { return side_of(form) * side_of(form); }

/// Along one axis, the positions that a transformed weight multiplies.
inline Interval positions_of_weight(Form form, int weight) {
  return {weight, weight + 1 < kWeightSide ? weight + 1 : side_of(form)};
}

/// A stack of matrices: one for each position, weight or tap.
struct Planes {
  float* data = nullptr;
  int row_pitch = 0;
  int64_t plane_pitch = 0;

  float* plane(int index) const { return data + index * plane_pitch; }
};

/// A box of patches in a tile. In planes, each patch is one row.
struct Patches {
  Form form = Form::kLevel;
  Tile tile;
  Box count;
  int channels = 0;
};

/// B^T d B, of the overlapping patches of a halo tile.
void transform_sources(const Patches& from, const Planes& to);
/// A y A^T
void transform_targets(const Patches& from, const Planes& to);
/// A^T m A
void restore_targets(const Planes& from, const Patches& to);

/// G g G^T, and its adjoint, of the first `count` floats (whole vectors) of each plane.
void transform_weights(Form form, const Planes& taps, int count, const Planes& weights);
void restore_weights(Form form, const Planes& weights, int count, const Planes& taps);

}  // namespace rankfold::cpu::winograd
