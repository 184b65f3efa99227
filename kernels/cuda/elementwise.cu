// Sweeps (kernels/cuda/sweep.cuh) that touch each byte once. Memory limits them, so each keeps as
// many pixels in flight as its registers allow.
#include "kernels/cuda/deliver.cuh"
#include "kernels/elementwise.h"

namespace rankfold {
namespace cuda {
namespace {

template <class L>
__global__ void __launch_bounds__(kSweepThreads, kSweepBlocksPerSm)
    materialise(const __grid_constant__ Materialise op) {
  using Values = typename L::Values;
  const L lanes = own_lanes<L>(op.output.shape.c);
  if (lanes.count <= 0) return;
  const auto input_norm = lanes.pending_norm(op.input);
  const auto addend_norm = lanes.pending_norm(op.addend);

  struct Fetched {
    typename L::Packed input;
    typename L::Packed addend;
  };
  const auto fetch = [&](int pixel) {
    Fetched fetched{.input = lanes.load(op.input.raw, pixel)};
    if (op.addend.raw) fetched.addend = lanes.load(op.addend.raw, pixel);
    return fetched;
  };
  for_own_pixels<4>(op.output.shape, fetch, [&](int pixel, const Fetched& fetched) {
    Values values = input_norm.value_of(Values(fetched.input));
    if (op.addend.raw) values += addend_norm.value_of(Values(fetched.addend));
    lanes.write(values, op.output, pixel);
  });
}

struct SamePixel {
  View source;

  template <class L>
  __device__ typename L::Packed operator()(L lanes, math::Pixel pixel) const {
    return lanes.load(source, pixel.index);
  }
};

template <class L>
__global__ void __launch_bounds__(kSweepThreads, kSweepBlocksPerSm)
    sum_pixels(const View input, const SweepSums sums) {
  using Values = typename L::Values;
  const L lanes = own_lanes<L>(input.shape.c);
  Values sum(0.0F);
  if (lanes.count > 0) {
    for_own_pixels<8>(
        input.shape, [&](int pixel) { return lanes.load(input, pixel); },
        [&](int /*pixel*/, typename L::Packed terms) { sum += Values(terms); });
  }
  sum = sum_of_rows(sum);
  if (threadIdx.y == 0) lanes.scatter(sum, sums.own_part());
}

template <class L>
__global__ void __launch_bounds__(kSweepThreads) clear(const View output) {
  const L lanes = own_lanes<L>(output.shape.c);
  if (lanes.count <= 0) return;
  for_own_pixels(output.shape,
                 [&](int pixel) { lanes.store(typename L::Packed{}, output, pixel); });
}

}  // namespace
}  // namespace cuda

size_t scratch_bytes(const PassGradient& op, Cuda on) { return cuda::delivery_bytes(op.sink, on); }

size_t scratch_bytes(const SumPixels& op, Cuda on) {
  return cuda::SweepSums{.parts = cuda::most_sweep_parts(on), .count = op.input.shape.c}.bytes();
}

void run(const Materialise& op, Cuda on) {
  cuda::with_lanes({op.output, op.input.raw, op.addend.raw}, [&]<class L>(L) {
    cuda::launch(cuda::materialise<L>, cuda::sweep_grid<L>(op.output.shape, on), on, op);
  });
}

void run(const PassGradient& op, Cuda on) {
  cuda::with_lanes({op.source, op.sink.gradient, op.input.raw}, [&]<class L>(L) {
    cuda::deliver<L, 3>(cuda::SamePixel{op.source}, {op.input, op.sink, op.scratch}, on);
  });
}

void run(const SumPixels& op, Cuda on) {
  cuda::with_lanes({op.input}, [&]<class L>(L) {
    const cuda::Grid grid = cuda::sweep_grid<L>(op.input.shape, on);
    const cuda::SweepSums sums{.data = static_cast<float*>(op.scratch),
                               .parts = static_cast<int>(grid.blocks.y),
                               .count = op.input.shape.c};
    cuda::launch(cuda::sum_pixels<L>, grid, on, op.input, sums);
    cuda::add_parts_to(op.sums, sums, on);
  });
}

void run(const Clear& op, Cuda on) {
  const int size = size_of(op.output.dtype);
  const View bytes{.data = op.output.data,
                   .shape = op.output.shape.with_channels(op.output.shape.c * size),
                   .stride = op.output.stride * size,
                   .dtype = DType::kByte};
  const auto clear_with = [&]<class L>(L) {
    cuda::launch(cuda::clear<L>, cuda::sweep_grid<L>(bytes.shape, on), on, bytes);
  };
  if (bytes.is_aligned(16)) return clear_with(cuda::Lanes<uint8_t, 16>{});
  clear_with(cuda::Lanes<uint8_t, 1>{});
}

}  // namespace rankfold
