// The ways in which a convolution can be spread over the GPU, and the choice among them.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "kernels/conv.h"

namespace rankfold::cuda {

enum class ConvPass : uint8_t { kForward, kDataGradient, kWeightGradient, kBothGradients };

/// What a kernel may assume of its operands.
enum class Regularity : uint8_t {
  /// Pixels and weights are on 16-byte boundaries, and channels come in whole, uniform octets.
  kRegular,
  /// Likewise, but the input is plain bf16 with pixels of 8 bytes, and is read two at a time.
  kStem,
  kRagged,
};

/// All that a launch's layout and cost depend on.
struct ConvTask {
  ConvProblem problem;
  ConvPass pass = ConvPass::kForward;
  Regularity regularity = Regularity::kRegular;
  bool input_is_pending = false;
  bool gradient_has_raw = false;
  /// How many tensors the epilogue reads: a residual, an earlier gradient, raw values.
  int epilogue_reads = 0;

  bool is_stem() const { return regularity == Regularity::kStem; }
  bool is_forward() const { return pass == ConvPass::kForward; }
  bool correlates() const { return pass != ConvPass::kWeightGradient; }
  bool sums_weights() const { return !is_forward() && pass != ConvPass::kDataGradient; }
  bool stages_input() const { return pass != ConvPass::kDataGradient; }
};

/// Images, rows and columns.
struct Box {
  int n = 1;
  int h = 1;
  int w = 1;

  RANKFOLD_INLINE int count() const { return n * h * w; }
};

/// The side of a fragment, the square of sums that two tensor-core instructions add to.
inline constexpr int kFragmentSide = 16;

/// The fragments that a warp keeps in registers.
struct WarpShape {
  int rows = 0;
  int columns = 0;

  RANKFOLD_INLINE constexpr int fragments() const { return rows * columns; }
  friend bool operator==(const WarpShape&, const WarpShape&) = default;
};

/// A compiled kernel. A shape is empty if the kernel lacks that product.
struct ConvKernel {
  ConvPass pass = ConvPass::kForward;
  DType dtype = DType::kBFloat16;
  /// Pixels by channels of the result.
  WarpShape correlation;
  /// Outputs by pairs of a tap and an input.
  WarpShape outer;
  /// How many warps the registers of a multiprocessor must hold.
  int resident_warps = 16;
  Regularity regularity = Regularity::kRegular;

  friend bool operator==(const ConvKernel&, const ConvKernel&) = default;
};

inline constexpr auto kConvKernels = [] {
  using enum ConvPass;
  using enum DType;
  using enum Regularity;
  return std::to_array<ConvKernel>({
      {kForward, kBFloat16, {8, 2}, {}, 8},
      {kForward, kBFloat16, {4, 2}, {}, 16},
      {kForward, kBFloat16, {2, 2}, {}, 20},
      {kForward, kBFloat16, {4, 1}, {}, 20},
      {kForward, kBFloat16, {1, 1}, {}, 24},
      {kForward, kBFloat16, {4, 1}, {}, 20, kStem},
      {kForward, kBFloat16, {2, 2}, {}, 16, kRagged},
      {kForward, kBFloat16, {2, 1}, {}, 16, kRagged},
      {kForward, kFloat32, {2, 2}, {}, 12, kRagged},
      {kForward, kFloat32, {2, 1}, {}, 16, kRagged},
      {kDataGradient, kBFloat16, {8, 2}, {}, 8},
      {kDataGradient, kBFloat16, {4, 2}, {}, 12},
      {kDataGradient, kBFloat16, {2, 2}, {}, 16},
      {kDataGradient, kBFloat16, {2, 1}, {}, 20},
      {kDataGradient, kBFloat16, {2, 2}, {}, 12, kRagged},
      {kDataGradient, kBFloat16, {2, 1}, {}, 16, kRagged},
      {kDataGradient, kFloat32, {2, 2}, {}, 12, kRagged},
      {kDataGradient, kFloat32, {2, 1}, {}, 12, kRagged},
      {kWeightGradient, kBFloat16, {}, {4, 3}, 12},
      {kWeightGradient, kBFloat16, {}, {4, 2}, 16},
      {kWeightGradient, kBFloat16, {}, {4, 4}, 8},
      {kWeightGradient, kBFloat16, {}, {2, 9}, 8},
      {kWeightGradient, kBFloat16, {}, {2, 3}, 16},
      {kWeightGradient, kBFloat16, {}, {2, 2}, 20},
      {kWeightGradient, kBFloat16, {}, {1, 4}, 20},
      {kWeightGradient, kBFloat16, {}, {1, 3}, 20, kStem},
      {kWeightGradient, kBFloat16, {}, {2, 3}, 16, kRagged},
      {kWeightGradient, kBFloat16, {}, {1, 4}, 16, kRagged},
      {kWeightGradient, kFloat32, {}, {2, 3}, 12, kRagged},
      {kWeightGradient, kFloat32, {}, {1, 4}, 16, kRagged},
      {kBothGradients, kBFloat16, {2, 1}, {1, 3}, 16},
      {kBothGradients, kBFloat16, {2, 1}, {1, 9}, 12},
      {kBothGradients, kBFloat16, {2, 1}, {2, 3}, 12},
      {kBothGradients, kBFloat16, {1, 2}, {2, 2}, 16},
      {kBothGradients, kBFloat16, {2, 2}, {2, 2}, 12},
      {kBothGradients, kBFloat16, {2, 2}, {2, 3}, 12},
      {kBothGradients, kBFloat16, {2, 2}, {2, 9}, 8},
      {kBothGradients, kBFloat16, {2, 2}, {1, 4}, 12, kRagged},
  });
}();

/// Warps along the rows, the columns and the summed dimension of a product.
struct WarpGrid {
  int rows = 0;
  int columns = 0;
  int depth = 1;

  RANKFOLD_INLINE int count() const { return rows * columns * depth; }
};

struct ConvTiling {
  ConvKernel kernel;
  /// The pixels that a block takes at a time.
  Box tile;
  WarpGrid correlation;
  WarpGrid outer;
  /// The channels of the input and of the output that a block holds at a time.
  int inputs = 0;
  int outputs = 0;
  /// Whether the block loads its weights once, and not again for each tile.
  bool keeps_weights = false;
  int stages = 2;
  /// How many blocks share out the tiles of the same channels.
  int workers = 1;
};

/// Every tiling that is worth considering and fits the device. A fused pass may have none.
std::vector<ConvTiling> tilings_for(const ConvTask& task, Cuda on);

/// From counts of instructions and bytes; good for comparing tilings and passes.
double estimated_cycles(const ConvTask& task, const ConvTiling& tiling, Cuda on);

std::optional<ConvTiling> best_tiling(const ConvTask& task, Cuda on);

}  // namespace rankfold::cuda
