// A thread owns one value of the flat buffers, or a warp some rows of one matrix. The products
// between these passes take nearly all of the time.
#include "kernels/cuda/reduce.cuh"
#include "kernels/math/newton_schulz.h"

namespace rankfold {
namespace cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;
/// With some tens of matrices, enough blocks for every multiprocessor.
constexpr int kBlocksPerMatrix = 8;

__global__ void look_ahead(const LookAhead op) {
  const int index = blockIdx.x * kThreads + threadIdx.x;
  if (index < op.size) math::look_ahead(op, index);
}

__global__ void newton_schulz_terms(const NewtonSchulzTerms op) {
  if (!*op.condition) return;
  const SquareMatrix matrix = op.matrices[blockIdx.x];
  float trace = 0;
  for (int row = threadIdx.x; row < matrix.side; row += kThreads) {
    trace += math::gram_diagonal(op, matrix, row);
  }
  const float factor = math::normalising_factor(op, block_sum(trace));
  for (int row = blockIdx.y * kWarps + threadIdx.x / kWarpSize; row < matrix.side;
       row += kBlocksPerMatrix * kWarps) {
    for (int column = threadIdx.x % kWarpSize; column < matrix.side; column += kWarpSize) {
      math::newton_schulz_terms(op, matrix, row, column, factor);
    }
  }
}

}  // namespace
}  // namespace cuda

void run(const LookAhead& op, Cuda on) {
  cuda::launch(cuda::look_ahead,
               {.blocks = dim3(ceil_div(op.size, cuda::kThreads)), .threads = cuda::kThreads}, on,
               op);
}

void run(const NewtonSchulzTerms& op, Cuda on) {
  cuda::launch(cuda::newton_schulz_terms,
               {.blocks = dim3(op.count, cuda::kBlocksPerMatrix), .threads = cuda::kThreads}, on,
               op);
}

}  // namespace rankfold
