// The one matrix product behind every CPU convolution, on operands that are already in cache.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace rankfold::cpu {

/// The size of the fewest, most equal pieces of at most `most` that cover `total`; at least 1.
RANKFOLD_INLINE int even_share(int total, int most) {
  return total <= most ? (total > 0 ? total : 1) : ceil_div(total, ceil_div(total, most));
}

/// What the instruction set in use offers.
struct VectorUnit {
  int lanes = 1;
  /// The most vectors in the width of a panel.
  int panel_vectors = 1;
  /// Whether products of bf16 pairs are one instruction. Elsewhere they are emulated, slowly.
  bool multiplies_pairs = false;
};

VectorUnit vector_unit();

/// No panel is wider than this, on any instruction set.
inline constexpr int kWidestPanel = 64;

/// Element (row, column) is data[rows[row] + columns[column]]. Tables of offsets make a halo tile
/// its own im2col matrix, whatever the stride and taps, and swapping them transposes it.
struct GatheredMatrix {
  const float* data = nullptr;
  const int32_t* rows = nullptr;
  const int32_t* columns = nullptr;

  GatheredMatrix transposed() const { return {data, columns, rows}; }
};

/// Columns come in panels of equal width, within which they are contiguous.
struct PanelMatrix {
  float* data = nullptr;
  int row_pitch = 0;
  int64_t panel_pitch = 0;

  float* at(int panel, int row) const {
    return data + panel * panel_pitch + int64_t{row} * row_pitch;
  }
  PanelMatrix from(int panel, int row) const { return {at(panel, row), row_pitch, panel_pitch}; }
};

/// Cache lines that will be needed soon. Products prefetch a few between their micro-kernels, so
/// that memory works while they compute.
struct Lookahead {
  const void* const* next = nullptr;
  const void* const* end = nullptr;
  /// Spreads the lines evenly over the products that are to come.
  float lines_per_multiply_add = 0;
};

/// result[rows, columns] (+)= left[rows, depth] * right[depth, columns], with `columns` rounded up
/// to whole vectors. The order of each sum depends on `depth` alone.
struct Gemm {
  GatheredMatrix left;
  PanelMatrix right;
  PanelMatrix result;
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int panel_width = 0;
  bool accumulates = false;
  /// Each element of `left` and `right` holds two bf16, and a product is their dot product.
  bool paired = false;
};

void multiply(const Gemm& gemm, Lookahead& lookahead);

inline void multiply(const Gemm& gemm) {
  Lookahead none;
  multiply(gemm, none);
}

/// Equal runs of floats, at equal distances.
struct Runs {
  const float* data = nullptr;
  int count = 0;
  int length = 0;
  int pitch = 0;
};

/// Rounds to bf16, and pairs elements 2i and 2i + 1 of each run, or the last with 0. The pitch of
/// the runs is whole vectors, and that of the pairs is half of it.
void pair_neighbours(const Runs& runs, float* pairs);

/// Rounds to bf16, and pairs each of the first `count` elements of each run with the one `distance`
/// further on, or with 0 if the run has ended. The pairs lie as the runs do. All sizes are whole
/// vectors.
void pair_distant(const Runs& runs, int count, int distance, float* pairs);

/// total = the sum, in order, of runs of whole vectors.
void add_runs(const Runs& runs, float* total);

}  // namespace rankfold::cpu
