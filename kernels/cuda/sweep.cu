#include "kernels/cuda/sweep.cuh"

namespace rankfold::cuda {
namespace {

/// Latency is all that matters, so a block takes only one 32-byte sector of each part.
constexpr int kSumsPerBlock = 8;

__global__ void __launch_bounds__(kSweepThreads) add_up_parts(float* totals, const SweepSums sums) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  Floats<1> sum(0.0F);
  if (index < sums.count) {
    for_own_pixels<8>(
        {.w = sums.parts}, [&](int part) { return sums.data[int64_t{part} * sums.count + index]; },
        [&](int /*part*/, float term) { sum[0] += term; });
  }
  sum = sum_of_rows(sum);
  if (threadIdx.y == 0 && index < sums.count) totals[index] += sum[0];
}

}  // namespace

void add_parts_to(float* totals, const SweepSums& sums, Cuda on) {
  const Grid grid{.blocks = dim3(ceil_div(sums.count, kSumsPerBlock)),
                  .threads = dim3(kSumsPerBlock, kSweepThreads / kSumsPerBlock)};
  launch(add_up_parts, grid, on, totals, sums);
}

}  // namespace rankfold::cuda
