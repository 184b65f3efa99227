// Depthwise convolution as a sweep (kernels/cuda/sweep.cuh) over runs (kernels/math/depthwise.h).
//
// Runs go down the columns, so that a warp reads along a row. The taps' repeated reads hit in L1;
// memory, and the instructions that unpack bf16, limit the speed about equally.
#include "kernels/cuda/sweep.cuh"
#include "kernels/depthwise.h"
#include "kernels/math/depthwise.h"

namespace rankfold {
namespace cuda {
namespace {

/// Five divides the sides of the usual maps, and is as many loads in flight.
using ColumnRuns = math::Runs<5, math::RunDirection::kDownColumns>;

/// A thread sums the weight gradient for so many taps each way; blockIdx.z picks which.
constexpr int kTapsAtOnce = 3;

struct Convolution {
  ColumnRuns runs;
  View weight;
  View source;
  View output;
};

template <class L>
__global__ void __launch_bounds__(kSweepThreads, kSweepBlocksPerSm)
    convolve_depthwise(const __grid_constant__ Convolution op) {
  using Packed = typename L::Packed;
  extern __shared__ uint4 shared[];  // the weights: [tap][threadIdx.x]
  const auto packed_weights = [&](int tap) -> Packed& {
    return reinterpret_cast<Packed*>(shared)[tap * blockDim.x + threadIdx.x];
  };
  const L lanes = own_lanes<L>(op.output.shape.c);
  for (int tap = threadIdx.y; tap < op.runs.taps; tap += blockDim.y) {
    packed_weights(tap) = Packed::of(each_lane<L::kSize>([&](int lane) {
      const int index = (lanes.first + lane) * op.runs.taps + tap;
      return lane < lanes.count ? float(*op.weight.pixel<typename L::Element>(index)) : 0.0F;
    }));
  }
  __syncthreads();  // every row of threads uses all taps
  if (lanes.count <= 0) return;

  const auto weights = [&](int tap) { return typename L::Values(Packed(packed_weights(tap))); };
  for_own_pixels(op.runs.shape, [&](int index) {
    math::convolve_run(op.runs, op.runs[index], lanes, weights, op.source, op.output);
  });
}

struct Correlation {
  ColumnRuns runs;
  View input;
  View output_gradient;
  SweepSums sums;
};

template <class L>
__global__ void __launch_bounds__(kSweepThreads, kSweepBlocksPerSm)
    sum_depthwise_gradient(const __grid_constant__ Correlation op) {
  using Values = typename L::Values;
  const ColumnRuns& runs = op.runs;
  const L lanes = own_lanes<L>(op.input.shape.c);
  const int tiles_along = ceil_div(runs.along.kernel, kTapsAtOnce);
  Values sums[kTapsAtOnce * kTapsAtOnce] = {};
  const auto for_own_taps = [&](auto visit) {
#pragma unroll
    for (int own = 0; own < kTapsAtOnce * kTapsAtOnce; ++own) {
      const int along = blockIdx.z % tiles_along * kTapsAtOnce + own % kTapsAtOnce;
      const int across = blockIdx.z / tiles_along * kTapsAtOnce + own / kTapsAtOnce;
      if (along < runs.along.kernel && across < runs.across.kernel) visit(sums[own], along, across);
    }
  };

  if (lanes.count > 0) {
    for_own_pixels(runs.shape, [&](int index) {
      const math::GradientRun gradient(runs, runs[index], lanes, op.output_gradient);
      for_own_taps([&](Values& sum, int along, int across) {
        gradient.add_to(sum, runs, op.input, along, across);
      });
    });
  }
  for_own_taps([&](Values& sum, int along, int across) {
    const Values total = sum_of_rows(sum);
    if (threadIdx.y == 0)
      lanes.scatter(total, op.sums.own_part() + runs.tap(along, across), runs.taps);
  });
}

/// A narrow block's weights fit in shared memory for any kernel size.
Grid grid_for(const ColumnRuns& runs, int lanes, Cuda on) {
  return sweep_grid(runs.shape, lanes, {.blocks = most_sweep_parts(on), .block_width = kWarpSize});
}

void convolve(const Convolution& op, Cuda on) {
  with_lanes({op.output, op.source}, [&]<class L>(L) {
    Grid grid = grid_for(op.runs, L::kSize, on);
    grid.shared_bytes = sizeof(typename L::Packed) * op.runs.taps * grid.threads.x;
    launch(convolve_depthwise<L>, grid, on, op);
  });
}

void add_weight_gradient(const DepthwiseBackward& op, Cuda on) {
  const auto runs = ColumnRuns::over_output(op.geometry, op.input.shape, op.output_gradient.shape);
  with_lanes({op.input, op.output_gradient}, [&]<class Widest>(Widest) {
    // The sums of eight channels would not fit in registers.
    using L = Lanes<typename Widest::Element, std::min(Widest::kSize, 4)>;
    Grid grid = grid_for(runs, L::kSize, on);
    grid.blocks.z =
        ceil_div(runs.along.kernel, kTapsAtOnce) * ceil_div(runs.across.kernel, kTapsAtOnce);
    const SweepSums sums{.data = static_cast<float*>(op.scratch),
                         .parts = static_cast<int>(grid.blocks.y),
                         .count = op.input.shape.c * runs.taps};
    launch(sum_depthwise_gradient<L>, grid, on,
           Correlation{runs, op.input, op.output_gradient, sums});
    add_parts_to(op.weight_gradient, sums, on);
  });
}

}  // namespace
}  // namespace cuda

size_t scratch_bytes(const DepthwiseForward& /*op*/, Cuda /*on*/) { return 0; }

size_t scratch_bytes(const DepthwiseBackward& op, Cuda on) {
  const int count = op.input.shape.c * op.geometry.taps();
  return cuda::SweepSums{.parts = cuda::most_sweep_parts(on), .count = count}.bytes();
}

void run(const DepthwiseForward& op, Cuda on) {
  const auto runs = cuda::ColumnRuns::over_output(op.geometry, op.input.shape, op.output.shape);
  cuda::convolve({runs, op.weight, op.input, op.output}, on);
}

void run(const DepthwiseBackward& op, Cuda on) {
  if (op.weight_gradient) cuda::add_weight_gradient(op, on);
  if (!op.input_gradient) return;
  const auto runs =
      cuda::ColumnRuns::over_input(op.geometry, op.input.shape, op.output_gradient.shape);
  cuda::convolve({runs, op.weight, op.output_gradient, op.input_gradient}, on);
}

}  // namespace rankfold
