// Small fp32 products side by side: blockIdx.y picks the product, and its blocks take turns at the
// tiles of its result.
//
// These results are too small to fill a card with large tiles, and their depths reach thousands. So
// a tile is only 32 x 32, and a block splits the depth among four teams of 8 x 8 threads, each
// thread with 4 x 4 sums. The next slab of the operands is fetched while this one is multiplied.
#include <algorithm>

#include "kernels/cuda/launch.cuh"
#include "kernels/math/matmul.h"

namespace rankfold {
namespace cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kTile = 32;
constexpr int kOwn = 4;  // a thread's rows and columns: one 16-byte read of shared memory each
constexpr int kTeamSide = kTile / kOwn;
constexpr int kTeams = kThreads / (kTeamSide * kTeamSide);
constexpr int kSlab = 64;  // the depth between two barriers
constexpr int kRowsAtOnce = kThreads / kTile;

/// The padding spreads a transposing store over all banks.
using SharedRow = float[kTile + 4];

/// A thread's share of the slabs of one operand, which is seen as [depth, side].
class SlabLoader {
 public:
  __device__ SlabLoader(const float* matrix, const MatrixLayout& layout, int batch, int first,
                        int size)
      : depth_stride_(layout.row_stride) {
    // Neighbouring threads go in the direction in which the operand is contiguous.
    const bool along_depth = layout.row_stride < layout.column_stride;
    depth_ = along_depth ? threadIdx.x % kRowsAtOnce : threadIdx.x / kTile;
    side_ = along_depth ? threadIdx.x / kRowsAtOnce : threadIdx.x % kTile;
    // Past the edge any values will do, as their sums are not stored.
    start_ = matrix + math::offset_of(layout, batch, 0, min(first + side_, size - 1));
  }

  __device__ void fetch(int first_depth, int depth) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const int at = first_depth + depth_ + turn * kRowsAtOnce;
      fetched_[turn] = at < depth ? start_[at * depth_stride_] : 0.0F;
    }
  }

  __device__ void store(SharedRow* slab) const {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      slab[depth_ + turn * kRowsAtOnce][side_] = fetched_[turn];
    }
  }

 private:
  static constexpr int kTurns = kSlab / kRowsAtOnce;
  const float* start_;
  int depth_stride_;
  int depth_;
  int side_;
  float fetched_[kTurns];
};

struct alignas(16) Quad {
  float values[kOwn];
};

__device__ Quad& quad_of(SharedRow& row, int index) { return reinterpret_cast<Quad*>(row)[index]; }

__device__ void multiply_tile(const MatrixProduct& product, int batch, int first_row,
                              int first_column) {
  // First a slab of each operand, and at the end a tile of sums from each team.
  static_assert(2 * kSlab == kTeams * kTile);
  alignas(16) __shared__ SharedRow shared[2 * kSlab];
  const int team = threadIdx.x / (kTeamSide * kTeamSide);
  const int own_rows = threadIdx.x / kTeamSide % kTeamSide;
  const int own_columns = threadIdx.x % kTeamSide;

  SlabLoader left(product.left, product.left_layout.transposed(), batch, first_row, product.rows);
  SlabLoader right(product.right, product.right_layout, batch, first_column, product.columns);
  left.fetch(0, product.depth);
  right.fetch(0, product.depth);
  Quad sums[kOwn] = {};
  for (int done = 0; done < product.depth; done += kSlab) {
    __syncthreads();  // the last slab, or the last tile's sums, are still being read
    left.store(shared);
    right.store(shared + kSlab);
    __syncthreads();  // the slab is complete
    left.fetch(done + kSlab, product.depth);
    right.fetch(done + kSlab, product.depth);
#pragma unroll
    for (int step = 0; step < kSlab; step += kTeams) {
      const Quad a = quad_of(shared[step + team], own_rows);
      const Quad b = quad_of(shared[kSlab + step + team], own_columns);
#pragma unroll
      for (int index = 0; index < kOwn * kOwn; ++index) {
        sums[index / kOwn].values[index % kOwn] += a.values[index / kOwn] * b.values[index % kOwn];
      }
    }
  }

  __syncthreads();  // the last slab is still being read
#pragma unroll
  for (int row = 0; row < kOwn; ++row) {
    quad_of(shared[team * kTile + own_rows * kOwn + row], own_columns) = sums[row];
  }
  __syncthreads();  // all teams' sums are there
  const int column = threadIdx.x % kTile;
  if (first_column + column >= product.columns) return;
  const int rows = min(kTile, product.rows - first_row);
  for (int row = threadIdx.x / kTile; row < rows; row += kRowsAtOnce) {
    float total = 0;
    for (int other = 0; other < kTeams; ++other) total += shared[other * kTile + row][column];
    math::write_result(
        product,
        math::offset_of(product.result_layout, batch, first_row + row, first_column + column),
        total);
  }
}

/// A tile would be nearly empty, so each result gets a thread instead.
RANKFOLD_INLINE bool is_thin(const MatrixProduct& product) {
  constexpr int kThin = 4;
  return product.rows <= kThin || product.columns <= kThin || product.depth <= kThin;
}

__device__ void multiply_thin(const MatrixProduct& product) {
  const int results = product.batches * product.rows * product.columns;
  for (int index = blockIdx.x * kThreads + threadIdx.x; index < results;
       index += gridDim.x * kThreads) {
    const int column = index % product.columns;
    const int row = index / product.columns % product.rows;
    const int batch = index / product.columns / product.rows;
    float sum = 0;
#pragma unroll 8
    for (int step = 0; step < product.depth; ++step) {
      sum += product.left[math::offset_of(product.left_layout, batch, row, step)] *
             product.right[math::offset_of(product.right_layout, batch, step, column)];
    }
    math::write_result(product, math::offset_of(product.result_layout, batch, row, column), sum);
  }
}

RANKFOLD_INLINE int tiles_of(const MatrixProduct& product) {
  return product.batches * ceil_div(product.rows, kTile) * ceil_div(product.columns, kTile);
}

__global__ void __launch_bounds__(kThreads, 3) multiply(const __grid_constant__ MatrixProducts op) {
  if (op.condition && !*op.condition) return;
  const MatrixProduct& product = op.products.items[blockIdx.y];
  if (is_thin(product)) return multiply_thin(product);
  const int across = ceil_div(product.columns, kTile);
  const int down = ceil_div(product.rows, kTile);
  for (int tile = blockIdx.x; tile < tiles_of(product); tile += gridDim.x) {
    multiply_tile(product, tile / across / down, tile / across % down * kTile,
                  tile % across * kTile);
  }
}

}  // namespace
}  // namespace cuda

void run(const MatrixProducts& op, Cuda on) {
  if (op.products.empty()) return;
  MatrixProducts oriented{.condition = op.condition};
  int tiles = 0;
  for (const MatrixProduct& product : op.products) {
    // Neighbouring threads write neighbouring columns.
    const bool is_row_major =
        product.result_layout.column_stride <= product.result_layout.row_stride;
    oriented.products.push_back(is_row_major ? product : math::transposed(product));
    tiles = std::max(tiles, cuda::tiles_of(product));
  }
  // Enough blocks to even out products of different sizes; those with no tile cost a launch slot.
  const int most = ceil_div(16 * on.multiprocessors, op.products.size);
  const dim3 blocks(std::min(tiles, most), op.products.size);
  cuda::launch(cuda::multiply, {.blocks = blocks, .threads = cuda::kThreads}, on, oriented);
}

}  // namespace rankfold
