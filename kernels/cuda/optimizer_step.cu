// The optimizer step on CUDA.
//
// For the norm, a block sums the squares of one run of the gradient, and a single block then adds
// those sums in order and plans the step. For the step itself a thread owns one value in every flat
// buffer. It has up to eight coalesced loads in flight, so memory bandwidth limits the speed.
#include "kernels/cuda/reduce.cuh"
#include "kernels/math/optimizer_step.h"
#include "kernels/optimizer_table.h"

namespace rankfold {
namespace cuda {
namespace {

constexpr int kThreads = 256;
/// Enough loads in flight to fill the memory bus, with several blocks for each multiprocessor.
constexpr int kSquaresPerThread = 16;
constexpr int kRunLength = kThreads * kSquaresPerThread;

__global__ void __launch_bounds__(kThreads) sum_squares(const PlanStep op) {
  float sum = 0;
#pragma unroll
  for (int turn = 0; turn < kSquaresPerThread; ++turn) {
    const int index = blockIdx.x * kRunLength + turn * kThreads + threadIdx.x;
    const float value = index < op.size ? op.gradients[index] : 0.0F;
    sum = math::add_to_squared_norm(sum, value, index < op.trained);
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) static_cast<float*>(op.scratch)[blockIdx.x] = sum;
}

__global__ void __launch_bounds__(kThreads) plan_step(const PlanStep op, int runs) {
  double sum = 0;
  for (int run = threadIdx.x; run < runs; run += kThreads) {
    sum += static_cast<const float*>(op.scratch)[run];
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) *op.plan = math::plan_step(op, sum);
}

struct ThreadPlace {
  using Value = float;
  int index = 0;

  __device__ float load(const float* buffer) const { return buffer[index]; }

  template <class Element>
  __device__ void store(float value, Element* buffer) const {
    buffer[index] = Element(value);
  }
};

template <class Rule>
__global__ void __launch_bounds__(kThreads) apply_step(const ApplyStep op) {
  const int index = blockIdx.x * kThreads + threadIdx.x;
  int group = 0;
#pragma unroll
  for (const int end : op.group_ends) group += index >= end;
  if (group == kValueGroups) return;
  math::StepAt(op, *op.plan, ThreadPlace{index})
      .template apply<Rule>(static_cast<ValueGroup>(group));
}

}  // namespace
}  // namespace cuda

size_t scratch_bytes(const PlanStep& op, Cuda /*on*/) {
  return ceil_div(op.size, cuda::kRunLength) * sizeof(float);
}

void run(const PlanStep& op, Cuda on) {
  const int runs = ceil_div(op.size, cuda::kRunLength);
  cuda::launch(cuda::sum_squares, {.blocks = dim3(runs), .threads = cuda::kThreads}, on, op);
  cuda::launch(cuda::plan_step, {.blocks = 1, .threads = cuda::kThreads}, on, op, runs);
}

void run(const ApplyStep& op, Cuda on) {
  const dim3 blocks(ceil_div(op.group_ends[kValueGroups - 1], cuda::kThreads));
  with_optimizer(op.optimizer, [&]<class Rule>(Rule, const OptimizerRow&) {
    cuda::launch(cuda::apply_step<Rule>, {.blocks = blocks, .threads = cuda::kThreads}, on, op);
  });
}

}  // namespace rankfold
