// Sweeps (kernels/cuda/sweep.cuh) that memory limits.
#include "kernels/batch_norm.h"
#include "kernels/cuda/deliver.cuh"
#include "kernels/math/norm.h"

namespace rankfold {
namespace cuda {
namespace {

template <class L>
__global__ void __launch_bounds__(kSweepThreads, kSweepBlocksPerSm)
    measure_batch(const View input, const PartialSums sums) {
  using Values = typename L::Values;
  const L lanes = own_lanes<L>(input.shape.c);
  Values plain(0.0F);
  Values squares(0.0F);
  if (lanes.count > 0) {
    for_own_pixels<8>(
        input.shape, [&](int pixel) { return lanes.load(input, pixel); },
        [&](int /*pixel*/, typename L::Packed packed) {
          const Values values(packed);
          plain += values;
          squares = mul_add(values, values, squares);
        });
  }
  store_channel_sums(lanes, plain, squares, sums);
}

struct RawGradient {
  GradientSource source;

  template <class L>
  __device__ typename L::Values operator()(L lanes, math::Pixel pixel) const {
    const uint32_t all = (1U << lanes.count) - 1;
    return math::raw_gradient(
        lanes.read(source.gradient, pixel.index), lanes.read(source.raw, pixel.index),
        lanes.parameters(source.scale, all), lanes.parameters(source.raw_factor, all),
        lanes.parameters(source.offset, all));
  }
};

}  // namespace
}  // namespace cuda

size_t scratch_bytes(const MeasureBatch& op, Cuda on) {
  return PartialSums{.parts = cuda::most_sweep_parts(on), .channels = op.input.shape.c}.bytes();
}

size_t scratch_bytes(const PassRawGradient& op, Cuda on) {
  return cuda::delivery_bytes(op.sink, on);
}

void run(const MeasureBatch& op, Cuda on) {
  cuda::with_lanes({op.input}, [&]<class L>(L) {
    const Shape& shape = op.input.shape;
    const cuda::Grid grid = cuda::sweep_grid<L>(shape, on);
    const PartialSums sums{static_cast<float*>(op.scratch), static_cast<int>(grid.blocks.y),
                           shape.c};
    cuda::launch(cuda::measure_batch<L>, grid, on, op.input, sums);
    run(ConcludeStatistics{sums, shape.pixels(), op.norm}, on);
  });
}

void run(const PassRawGradient& op, Cuda on) {
  const GradientSource& source = op.source;
  cuda::with_lanes({source.gradient, source.raw, op.sink.gradient, op.input.raw}, [&]<class L>(L) {
    cuda::deliver<L, 2>(cuda::RawGradient{source}, {op.input, op.sink, op.scratch}, on);
  });
}

}  // namespace rankfold
