// A tiling worked out down to offsets: what the convolution kernels are told about their work.
//
// The pixels of the *grid* are cut into tiles. The grid is the convolution's output, except that a
// strided data gradient has a *phase* for each parity of the input's row and column, and pixel q of
// the grid stands for input pixel stride * q + phase. Offsets count bytes of shared memory.
#pragma once

#include "kernels/cuda/conv_tiling.h"

namespace rankfold::cuda {

/// Threads move and transform this many channels of one pixel at a time.
inline constexpr int kOctet = 8;

/// Division of numbers below 2^31 by a multiplication.
struct Divisor {
  int value = 1;
  uint32_t multiplier = 0;
  int shift = 0;

  static Divisor of(int value);
};

/// The pixels of a tensor that belong to a tile. Each has a *slot*, in order of image, row and
/// column.
struct Window {
  /// Sides stay below this, so that a position fits in a word.
  static constexpr int kSideLimit = 511;

  Box tensor;
  Divisor rows;
  Divisor columns;
  int pixels = 0;
  /// The table's length; slots after `pixels` are outside the tensor.
  int slots = 0;
  /// Where the first tile's window starts, and how far it moves from tile to tile.
  Extent origin{0, 0};
  Box advance;
  /// Between the window's pixels, in the tensor.
  Extent spacing;
  /// Between the pixels that neighbours in the grid read, in the window. With 2 for columns, a
  /// row's even columns come before its odd ones, so that neighbours have neighbouring slots.
  Extent step;
  /// Of a `SlotEntry` for each slot.
  int table = 0;
  /// Of a `WindowPlace` for each of the block's tiles, and for each phase if the window has them.
  int places = 0;
};

struct alignas(8) SlotEntry {
  /// From the window's first pixel: as a pixel index, and as packed coordinates.
  int pixel;
  uint32_t position;
};

/// A window at one tile: its first pixel, and the packed bounds of the part that exists.
struct alignas(16) WindowPlace {
  int first_pixel;
  uint32_t above_begin;
  uint32_t below_end;
};

/// Per-channel numbers of an octet, and a bit for each channel to which they apply.
template <int kRows>
struct alignas(16) Coefficients {
  float rows[kRows][kOctet];
  uint32_t mask;
};

/// Some channels of a window, within a stage of the pipeline.
struct OperandTile {
  Window window;
  Divisor octets;
  /// How many slots the block's threads cover at once.
  int slot_step = 0;
  int slot_pitch = 0;
  int octet_pitch = 0;
  int offset = 0;
  /// From a gradient to the raw values that go with it.
  int raw_distance = 0;
  /// Of the `Coefficients` for all the channels that the block ever stages.
  int coefficients = 0;
  int coefficient_octets = 0;
};

/// The weights as the kernels see them. A stem's taps are the rows of its kernel, and its inputs
/// are the 4 elements of each pixel along a row, starting `lead` pixels early.
struct WeightLayout {
  Shape stored;
  int taps = 0;
  int inputs = 0;
  bool is_stem = false;
  int lead = 0;

  RANKFOLD_INLINE int output_size() const { return stored.h * stored.w * stored.c; }

  /// Within one output's weights; negative where there is no weight.
  RANKFOLD_INLINE int index(int tap, int input) const {
    if (!is_stem) return input < inputs ? tap * inputs + input : -1;
    const int column = input / 4 - lead;
    const bool exists = column >= 0 && column < stored.w && input % 4 < stored.c;
    return exists ? (tap * stored.w + column) * stored.c + input % 4 : -1;
  }
};

/// Weights in shared memory: [outputs][taps][inputs], with padded rows.
struct WeightTile {
  bool is_kept = false;
  int outputs = 0;
  Divisor input_octets;
  /// The threads that share a row as they load it, and how many rows they load at once.
  Divisor row_threads;
  int row_step = 0;
  int pitch = 0;
  /// Within a stage, unless kept.
  int offset = 0;
};

/// One turn of a correlation's inner loop: 32 bytes of the depth, at one tap.
struct Term {
  /// From a grid pixel's first slot, and from the weights of the chunk.
  int source = 0;
  int weight = 0;
};

/// Its taps count as in `Correlation::taps`. Its terms go through the taps first.
struct Phase {
  int first_tap = 0;
  int end_tap = 0;
  Extent offset{0, 0};
};

inline constexpr int kMostTaps = 49;
inline constexpr int kMostTerms = 144;
inline constexpr int kTermBytes = 32;

/// result[pixel][column] = sum over taps and depth of source[pixel + tap][depth] * weight.
struct Correlation {
  WarpGrid warps;
  /// The block's columns.
  int columns = 0;
  /// In all, and in one stage; multiples of what the inner product takes at once.
  int depth = 0;
  int chunk = 0;
  WeightTile weights;
  Window result;
  /// Of the epilogue's `Coefficients`.
  int coefficients = 0;
  InlineList<Phase, 4> phases;
  /// The weights' taps, in order of phase.
  InlineList<uint8_t, kMostTaps> taps;
  /// Of one chunk, in order of phase.
  InlineList<Term, kMostTerms> terms;
};

/// sums[output][tap][input] = sum over pixels of gradient[pixel][output] * input[pixel + tap].
/// A column of fragments is a *unit*: 16 inputs of one tap.
struct OuterProduct {
  WarpGrid warps;
  WarpShape shape;
  int outputs = 0;
  int inputs = 0;
  Divisor units_per_tap;
  int units = 0;
  /// Of two tables with the offset of each grid pixel's first slot.
  int input_table = 0;
  int gradient_table = 0;
  /// The slot of the gradient's window that belongs to the tile's first pixel.
  int gradient_center = 0;
  int tap_offsets[kMostTaps] = {};

  RANKFOLD_INLINE int block_fragments() const {
    return warps.rows * warps.columns * shape.fragments();
  }
};

/// A block works through its tiles in steps: for each round, each chunk of the depth.
struct Schedule {
  Divisor tile_rows;
  Divisor tile_columns;
  int tile_pixels = 0;
  int tiles = 0;
  /// The most tiles that a block takes.
  int turns = 0;
  Divisor tiles_down;
  Divisor tiles_across;
  /// One for each phase, unless the depth is a single chunk, which then serves all phases.
  int rounds = 1;
  int chunks = 1;
  int stages = 0;
  int first_stage = 0;
  int stage_bytes = 0;
};

struct ConvPlan {
  ConvKernel kernel;
  /// Blocks along x own the correlation's columns and the outer product's inputs; along y, they
  /// take turns at the tiles; along z, they own the outer product's outputs.
  int column_slices = 1;
  int workers = 1;
  int output_slices = 1;
  int warps = 0;
  int shared_bytes = 0;
  Schedule schedule;
  WeightLayout layout;
  OperandTile input;
  OperandTile gradient;
  Correlation correlation;
  OuterProduct outer;

  /// Each block's weight gradient, as its threads hold it.
  size_t partial_weight_bytes() const {
    return sizeof(float) * kFragmentSide * kFragmentSide * outer.block_fragments() * column_slices *
           workers * output_slices;
  }
};

Box grid_of(const ConvTask& task);
WeightLayout weight_layout_of(const ConvTask& task);

/// The windows' pixels for a tile of this size, or 0 if a window would be too large.
int staged_pixels(const ConvTask& task, Box tile);

ConvPlan make_plan(const ConvTask& task, const ConvTiling& tiling);

/// How many blocks a multiprocessor can hold at once.
int resident_blocks(const ConvPlan& plan, Cuda on);

}  // namespace rankfold::cuda
