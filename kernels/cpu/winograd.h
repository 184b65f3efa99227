// The transforms of Winograd's F(4x4, 3x3), which makes a 4x4 patch of outputs from a 6x6 patch of
// inputs with 36 products instead of 144:
//
//   Y = A^T [(G g G^T) * (B^T d B)] A,   and so   dL/dg = G^T [(A dL/dY A^T) * (B^T d B)] G.
//
// Summed over channels, or over patches, each of the 36 positions is one matrix product.
#pragma once

#include "kernels/cpu/conv_tiles.h"

namespace rankfold::cpu::winograd {

inline constexpr int kPatch = 4;
inline constexpr int kTaps = 9;
inline constexpr int kPositions = 36;

/// A stack of matrices: one for each position, or for each tap.
struct Planes {
  float* data = nullptr;
  int row_pitch = 0;
  int64_t plane_pitch = 0;

  float* plane(int index) const { return data + index * plane_pitch; }
};

/// A box of patches in a tile. In planes, each patch is one row.
struct Patches {
  Tile tile;
  Box count;
  int channels = 0;
};

/// B^T d B of the overlapping 6x6 patches of a halo tile.
void transform_inputs(const Patches& from, const Planes& to);
/// A y A^T of 4x4 patches.
void transform_outputs(const Patches& from, const Planes& to);
/// A^T m A.
void restore_outputs(const Planes& from, const Patches& to);

/// G g G^T, and its adjoint, of the first `count` floats (whole vectors) of each plane.
void transform_weights(const Planes& taps, int count, const Planes& positions);
void restore_weights(const Planes& positions, int count, const Planes& taps);

}  // namespace rankfold::cpu::winograd
