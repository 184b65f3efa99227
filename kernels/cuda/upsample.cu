// Both directions sweep the small tensor (kernels/cuda/sweep.cuh), so each value is activated or
// finished once. The traffic of the large tensor limits them.
#include "kernels/cuda/deliver.cuh"
#include "kernels/math/upsample.h"
#include "kernels/upsample.h"

namespace rankfold {
namespace cuda {
namespace {

template <class L>
__global__ void __launch_bounds__(kSweepThreads, kSweepBlocksPerSm)
    upsample(const __grid_constant__ UpsampleForward op) {
  const View& raw = op.input.raw;
  const L lanes = own_lanes<L>(raw.shape.c);
  if (lanes.count <= 0) return;
  const auto norm = lanes.pending_norm(op.input);
  for_own_pixels<4>(
      raw.shape, [&](int pixel) { return lanes.load(raw, pixel); },
      [&](int pixel, typename L::Packed packed) {
        math::write_upsampled(lanes, norm.value_of(typename L::Values(packed)), op.output,
                              math::pixel_at(raw.shape, pixel));
      });
}

}  // namespace
}  // namespace cuda

size_t scratch_bytes(const UpsampleBackward& op, Cuda on) {
  return cuda::delivery_bytes(op.input_gradient, on);
}

void run(const UpsampleForward& op, Cuda on) {
  cuda::with_lanes({op.output, op.input.raw}, [&]<class L>(L) {
    cuda::launch(cuda::upsample<L>, cuda::sweep_grid<L>(op.input.raw.shape, on), on, op);
  });
}

void run(const UpsampleBackward& op, Cuda on) {
  const GradientSink& sink = op.input_gradient;
  cuda::with_lanes({op.output_gradient, sink.gradient, op.input.raw}, [&]<class L>(L) {
    // One pixel is four loads already.
    cuda::deliver<L, 1>(math::UpsampleGather{op.output_gradient}, {op.input, sink, op.scratch}, on);
  });
}

}  // namespace rankfold
