// The weight gradient. A block owns a slice of the inputs and of the outputs, with all taps, and
// every `workers`-th tile of pixels. The workers' sums are then added in a fixed order.
#include <algorithm>
#include <bit>

#include "kernels/cuda/conv_dispatch.cuh"
#include "kernels/cuda/conv_outer_product.cuh"

namespace rankfold::cuda {
namespace {

template <class F, int kOutputs, int kUnits, int kThreads>
__global__ void __launch_bounds__(kThreads, 1)
    conv_weight_gradient(const __grid_constant__ ConvPlan plan,
                         const __grid_constant__ ConvBackward op, const ConvPartials partials) {
  const Block block{plan};
  const StagedInput<F> input(block, op.input, static_cast<int>(blockIdx.x) * plan.outer.inputs);
  const StagedGradient<F> gradient(block, op.output_gradient,
                                   static_cast<int>(blockIdx.z) * plan.outer.outputs);
  OuterMultiplier<F, WarpShape{kOutputs, kUnits}> outer(block);

  run_pipeline(
      plan.schedule,
      [&] {
        input.set_up();
        gradient.set_up();
      },
      [&](const Step& step) {
        input.fetch(step);
        gradient.fetch(step);
      },
      [&](const Step& step) {
        input.prepare(step);
        gradient.prepare(step);
      },
      [&](const Step& step) { outer.compute(step); });
  outer.store(reinterpret_cast<float4*>(partials.weights));
}

constexpr int kSumThreads = 256;

__device__ void add_to(float4& total, const float4& term) {
  total = {total.x + term.x, total.y + term.y, total.z + term.z, total.w + term.w};
}

/// Adds the `index`-th quartet of a block's sums, as `OuterMultiplier` stores them, to its weights.
__device__ void add_quartet(const ConvPlan& plan, int index, const float4& quartet,
                            float* weight_gradient) {
  const OuterProduct& outer = plan.outer;
  const int lane = index % kWarpSize;
  const int half = index / kWarpSize % 2;
  const int fragment = index / (2 * kWarpSize) % outer.shape.fragments();
  const int warp = index / (2 * kWarpSize) / outer.shape.fragments();
  const int row = warp / outer.warps.columns * outer.shape.rows + fragment / outer.shape.columns;
  const int unit =
      warp % outer.warps.columns * outer.shape.columns + fragment % outer.shape.columns;
  if (unit >= outer.units) return;
  const auto [tap, group] = divide(unit, outer.units_per_tap);
  const int first_output = blockIdx.z * outer.outputs + row * kFragmentSide + lane / 4;
  const int first_input =
      blockIdx.y * outer.inputs + group * kFragmentSide + half * kOctet + lane % 4 * 2;

  // All four loads go first, to wait for them once.
  float sums[] = {quartet.x, quartet.y, quartet.z, quartet.w};
  float* places[4];
#pragma unroll
  for (int own = 0; own < 4; ++own) {
    const int output = first_output + own / 2 * 8;
    const int within = plan.layout.index(tap, first_input + own % 2);
    const bool exists = output < plan.layout.stored.n && within >= 0;
    places[own] =
        exists ? weight_gradient + int64_t{output} * plan.layout.output_size() + within : nullptr;
    if (exists) sums[own] += *places[own];
  }
#pragma unroll
  for (int own = 0; own < 4; ++own) {
    if (places[own]) *places[own] = sums[own];
  }
}

/// Threads along x own quartets of sums, and along y share out the workers.
__global__ void __launch_bounds__(kSumThreads)
    conv_weight_sum(const __grid_constant__ ConvPlan plan, const float4* partial_weights,
                    float* weight_gradient) {
  __shared__ float4 totals[kSumThreads];
  const int block_size = plan.outer.block_fragments() * 2 * kWarpSize;
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const int64_t worker_size = int64_t{block_size} * gridDim.y * gridDim.z;
  const float4* own = partial_weights + (blockIdx.z * gridDim.y + blockIdx.y) * block_size + index;
  float4 total{};
  if (index < block_size) {
#pragma unroll 8
    for (int worker = threadIdx.y; worker < plan.workers; worker += blockDim.y) {
      add_to(total, own[worker * worker_size]);
    }
  }
  totals[threadIdx.y * blockDim.x + threadIdx.x] = total;
  __syncthreads();  // all shares are there
  if (threadIdx.y > 0 || index >= block_size) return;
  for (int share = 1; share < blockDim.y; ++share) {
    add_to(total, totals[share * blockDim.x + threadIdx.x]);
  }
  add_quartet(plan, index, total, weight_gradient);
}

}  // namespace

void launch_weight_gradient(const ConvPlan& plan, const ConvBackward& op,
                            const ConvPartials& partials, Cuda on) {
  const auto instance = []<int kKernel>(KernelIndex<kKernel>) {
    constexpr WarpShape kShape = kConvKernels[kKernel].outer;
    return conv_weight_gradient<FormatOf<kKernel>, kShape.rows, kShape.columns,
                                kMostThreads<kKernel>>;
  };
  dispatch<ConvPass::kWeightGradient>(instance, plan, op, partials, on);
}

void launch_weight_sum(const ConvPlan& plan, const float* partial_weights, float* weight_gradient,
                       Cuda on) {
  // A thread has about eight loads in flight, and eight threads side by side read a cache line.
  const int shares = std::min(std::bit_ceil(ceil_div<unsigned>(plan.workers, 8)), kSumThreads / 8U);
  const int quartets = kSumThreads / shares;
  const int blocks = ceil_div(plan.outer.block_fragments() * 2 * kWarpSize, quartets);
  launch(conv_weight_sum,
         {.blocks = dim3(blocks, plan.column_slices, plan.output_slices),
          .threads = dim3(quartets, shares)},
         on, plan, reinterpret_cast<const float4*>(partial_weights), weight_gradient);
}

}  // namespace rankfold::cuda
