// Sweeps (kernels/cuda/sweep.cuh) that the traffic of the input limits.
#include "kernels/cuda/deliver.cuh"
#include "kernels/math/average_pool.h"

namespace rankfold {
namespace cuda {
namespace {

template <class L>
__global__ void __launch_bounds__(kSweepThreads, kSweepBlocksPerSm)
    average_pool(const __grid_constant__ AveragePoolForward op) {
  const Shape& shape = op.output.shape;
  const L lanes = own_lanes<L>(shape.c);
  if (lanes.count <= 0) return;
  const auto norm = lanes.pending_norm(op.input);
  for_own_pixels(shape, [&](int pixel) {
    math::write_average(op, lanes, norm, math::pixel_at(shape, pixel));
  });
}

}  // namespace
}  // namespace cuda

size_t scratch_bytes(const AveragePoolBackward& op, Cuda on) {
  return cuda::delivery_bytes(op.input_gradient, on);
}

void run(const AveragePoolForward& op, Cuda on) {
  cuda::with_lanes({op.output, op.input.raw}, [&]<class L>(L) {
    cuda::launch(cuda::average_pool<L>, cuda::sweep_grid<L>(op.output.shape, on), on, op);
  });
}

void run(const AveragePoolBackward& op, Cuda on) {
  const GradientSink& sink = op.input_gradient;
  cuda::with_lanes({op.output_gradient, sink.gradient, op.input.raw}, [&]<class L>(L) {
    cuda::deliver<L, 2>(math::AverageGather(op), {op.input, sink, op.scratch}, on);
  });
}

}  // namespace rankfold
