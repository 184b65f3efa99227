// Max pooling (kernels/math/pool.h). Windows overlap, so comparisons limit it, not memory.
//
// Forward, a block owns a band of output rows and 32 packets along them. Its warps share out the
// band's input rows, leave the best of each in shared memory, and then share out the output rows.
#include "kernels/cuda/deliver.cuh"
#include "kernels/math/pool.h"

namespace rankfold {
namespace cuda {
namespace {

/// Divides SPPF's 20 rows evenly.
constexpr int kWarps = 10;

template <class L>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    max_pool(const __grid_constant__ MaxPoolForward op) {
  using Candidate = math::PoolCandidate<typename L::Values>;
  __shared__ float2 row_bests[math::PoolBand::kMostInputRows][L::kSize][kWarpSize];

  const Shape& shape = op.output.shape;
  const int packets = ceil_div(shape.c, L::kSize);
  const int along_row = blockIdx.y * kWarpSize + threadIdx.x;
  const L lanes = L::of(along_row % packets, shape.c);
  math::Pixel at{.image = static_cast<int>(blockIdx.x), .column = along_row / packets};
  const math::PoolBand band(op, blockIdx.z);
  const auto slot = [&](int row, int lane) -> float2& {
    return row_bests[row - band.input_rows.begin][lane][threadIdx.x];
  };

  const bool is_inside = at.column < shape.w;
  if (is_inside) {
    const auto norm = lanes.pending_norm(op.input);
    for (at.row = band.input_rows.begin + threadIdx.y; at.row < band.input_rows.end;
         at.row += kWarps) {
      const Candidate best = math::best_of_row(op, lanes, norm, at);
#pragma unroll
      for (int lane = 0; lane < L::kSize; ++lane) {
        slot(at.row, lane) = {best.value[lane], best.tap[lane]};
      }
    }
  }
  __syncthreads();  // a window's rows come from several warps
  if (!is_inside) return;

  const auto row_best = [&](int row) {
    const auto pairs = each_lane<L::kSize>([&](int lane) { return slot(row, lane); });
    return Candidate{each_lane<L::kSize>([&](int lane) { return pairs[lane].x; }),
                     each_lane<L::kSize>([&](int lane) { return pairs[lane].y; })};
  };
  for (at.row = band.output_rows.begin + threadIdx.y; at.row < band.output_rows.end;
       at.row += kWarps) {
    math::write_best_of_rows(op, lanes, row_best, at);
  }
}

}  // namespace
}  // namespace cuda

size_t scratch_bytes(const MaxPoolBackward& op, Cuda on) {
  return cuda::delivery_bytes(op.input_gradient, on);
}

void run(const MaxPoolForward& op, Cuda on) {
  cuda::with_lanes({op.output, op.input.raw, op.winners}, [&]<class L>(L) {
    const Shape& shape = op.output.shape;
    const int strips = ceil_div(shape.w * ceil_div(shape.c, L::kSize), cuda::kWarpSize);
    const cuda::Grid grid{.blocks = dim3(shape.n, strips, math::PoolBand::count(op)),
                          .threads = dim3(cuda::kWarpSize, cuda::kWarps)};
    cuda::launch(cuda::max_pool<L>, grid, on, op);
  });
}

void run(const MaxPoolBackward& op, Cuda on) {
  const GradientSink& sink = op.input_gradient;
  const math::MaxPoolGather gather{op.window, op.output_gradient, op.winners};
  cuda::with_lanes({op.output_gradient, op.winners, sink.gradient, op.input.raw}, [&]<class L>(L) {
    cuda::deliver<L, 1>(gather, {op.input, sink, op.scratch}, on);
  });
}

}  // namespace rankfold
