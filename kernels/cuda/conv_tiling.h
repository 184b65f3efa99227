// The ways in which a convolution can be spread over the GPU, and the choice among them.
#pragma once

#include <optional>
#include <vector>

#include "kernels/conv.h"

namespace rankfold::cuda {

enum class ConvPass : uint8_t { kForward, kDataGradient, kWeightGradient, kBothGradients };

/// All that a launch's layout and cost depend on.
struct ConvTask {
  ConvProblem problem;
  ConvPass pass = ConvPass::kForward;
  /// The input is bf16 with pixels of 8 bytes, and is read two pixels at a time.
  bool is_stem = false;
  bool input_is_pending = false;
  bool gradient_has_raw = false;
  /// How many tensors the epilogue reads: a residual, an earlier gradient, raw values.
  int epilogue_reads = 0;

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

  friend bool operator==(const ConvKernel&, const ConvKernel&) = default;
};

inline constexpr ConvKernel kConvKernels[] = {
    {ConvPass::kForward, DType::kBFloat16, {8, 2}, {}, 8},
    {ConvPass::kForward, DType::kBFloat16, {4, 2}, {}, 16},
    {ConvPass::kForward, DType::kBFloat16, {2, 2}, {}, 16},
    {ConvPass::kForward, DType::kBFloat16, {4, 1}, {}, 16},
    {ConvPass::kForward, DType::kBFloat16, {1, 1}, {}, 24},
    {ConvPass::kForward, DType::kFloat32, {2, 2}, {}, 12},
    {ConvPass::kForward, DType::kFloat32, {2, 1}, {}, 16},
    {ConvPass::kDataGradient, DType::kBFloat16, {8, 2}, {}, 8},
    {ConvPass::kDataGradient, DType::kBFloat16, {4, 2}, {}, 12},
    {ConvPass::kDataGradient, DType::kBFloat16, {2, 2}, {}, 16},
    {ConvPass::kDataGradient, DType::kBFloat16, {2, 1}, {}, 16},
    {ConvPass::kDataGradient, DType::kFloat32, {2, 2}, {}, 12},
    {ConvPass::kDataGradient, DType::kFloat32, {2, 1}, {}, 12},
    {ConvPass::kWeightGradient, DType::kBFloat16, {}, {4, 3}, 12},
    {ConvPass::kWeightGradient, DType::kBFloat16, {}, {4, 2}, 16},
    {ConvPass::kWeightGradient, DType::kBFloat16, {}, {2, 9}, 8},
    {ConvPass::kWeightGradient, DType::kBFloat16, {}, {2, 3}, 16},
    {ConvPass::kWeightGradient, DType::kBFloat16, {}, {2, 2}, 16},
    {ConvPass::kWeightGradient, DType::kBFloat16, {}, {1, 3}, 24},
    {ConvPass::kWeightGradient, DType::kFloat32, {}, {2, 3}, 16},
    {ConvPass::kWeightGradient, DType::kFloat32, {}, {1, 4}, 16},
    {ConvPass::kBothGradients, DType::kBFloat16, {2, 1}, {1, 3}, 16},
    {ConvPass::kBothGradients, DType::kBFloat16, {2, 1}, {2, 3}, 12},
    {ConvPass::kBothGradients, DType::kBFloat16, {1, 2}, {2, 2}, 16},
    {ConvPass::kBothGradients, DType::kBFloat16, {2, 2}, {2, 2}, 12},
    {ConvPass::kBothGradients, DType::kBFloat16, {2, 2}, {2, 3}, 12},
    {ConvPass::kBothGradients, DType::kBFloat16, {2, 2}, {2, 9}, 8},
};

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
