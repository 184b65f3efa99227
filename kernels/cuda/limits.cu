#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/limits.h"

namespace rankfold {
namespace cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kFragments = 4;
constexpr int kRounds = 1024;
constexpr int kSide = 16;

/// Each round adds a product to every fragment: of depth 16 on tensor cores, and otherwise of 1.
template <bool kOnTensorCores>
__global__ void __launch_bounds__(kThreads) spin(float* result) {
  const float factor = 1e-3F * static_cast<float>(threadIdx.x);
  const uint32_t pair = to_bf16_pair(factor, -factor);
  const Matrices operand{{pair, pair, pair, pair}};
  Fragment sums[kFragments];
  float* const values = &sums[0].values[0][0];
  constexpr int kValues = sizeof(sums) / sizeof(float);
#pragma unroll
  for (int index = 0; index < kValues; ++index) values[index] = static_cast<float>(index);
#pragma unroll 4
  for (int round = 0; round < kRounds; ++round) {
    if constexpr (kOnTensorCores) {
#pragma unroll
      for (Fragment& fragment : sums) multiply_add(fragment, operand, operand);
    } else {
#pragma unroll
      for (int index = 0; index < kValues; ++index) {
        values[index] = fmaf(factor, factor, values[index]);
      }
    }
  }
  float total = 0;
#pragma unroll
  for (int index = 0; index < kValues; ++index) total += values[index];
  // Never so, but the compiler cannot know.
  if (total < 0) *result = total;
}

}  // namespace
}  // namespace cuda

double flops_of(const SpinArithmetic& op, Cuda on) {
  using namespace cuda;
  const double warps = 1.0 * on.multiprocessors * kThreads / kWarpSize;
  const int depth = op.dtype == DType::kBFloat16 ? kSide : 1;
  return 2 * warps * kRounds * kFragments * kSide * kSide * depth;
}

void run(const SpinArithmetic& op, Cuda on) {
  cuda::launch(op.dtype == DType::kBFloat16 ? cuda::spin<true> : cuda::spin<false>,
               {.blocks = dim3(on.multiprocessors), .threads = cuda::kThreads}, on, op.result);
}

void run(const CopyBytes& op, Cuda on) {
  check_cuda(cudaMemcpyAsync(op.to, op.from, op.bytes, cudaMemcpyDeviceToDevice, on.stream),
             "copying");
}

}  // namespace rankfold
