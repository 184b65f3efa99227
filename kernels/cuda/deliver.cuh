// Hands a gradient to a `GradientSink` in one sweep: accumulates, finishes, and sums for the norm.
//
// The caller brings `gather(lanes, pixel)`, which returns the contribution to one pixel of the
// input, packed or as floats. Each pixel has one writer, so there are no atomics.
#pragma once

#include "kernels/cuda/sweep.cuh"
#include "kernels/math/window.h"
#include "kernels/norm.h"

namespace rankfold::cuda {

/// Adds up the block's threads, all of which must call this, as its part of `sums`.
template <class L>
__device__ void store_channel_sums(L lanes, typename L::Values plain, typename L::Values times_raw,
                                   const PartialSums& sums) {
  plain = sum_of_rows(plain);
  times_raw = sum_of_rows(times_raw);
  if (threadIdx.y > 0) return;
  lanes.scatter(plain, sums.plain(blockIdx.y));
  lanes.scatter(times_raw, sums.times_raw(blockIdx.y));
}

struct Delivery {
  ActivationView input;
  GradientSink sink;
  void* scratch = nullptr;

  RANKFOLD_INLINE PartialSums sums(int parts) const {
    return {static_cast<float*>(scratch), parts, sink.gradient.shape.c};
  }
};

template <class L, int kInFlight, class Gather>
__global__ void __launch_bounds__(kSweepThreads, kSweepBlocksPerSm)
    deliver_gradient(const __grid_constant__ Delivery to, const Gather gather) {
  using Values = typename L::Values;
  const GradientSink& sink = to.sink;
  const Shape& shape = sink.gradient.shape;
  const L lanes = own_lanes<L>(shape.c);
  const auto norm = lanes.norm_on(math::finished_lanes(sink, lanes.channels()), to.input);
  Values plain(0.0F);
  Values times_raw(0.0F);

  struct Fetched {
    typename L::Packed before;
    typename L::Packed raw;
    decltype(gather(lanes, math::Pixel{})) contribution;
  };
  const auto fetch = [&](int pixel) {
    Fetched fetched{};
    if (sink.accumulates) fetched.before = lanes.load(sink.gradient, pixel);
    if (norm.applies_anywhere) fetched.raw = lanes.load(to.input.raw, pixel);
    fetched.contribution = gather(lanes, math::pixel_at(shape, pixel));
    return fetched;
  };
  const auto use = [&](int pixel, const Fetched& fetched) {
    Values gradient = Values(fetched.contribution) + Values(fetched.before);
    if (norm.applies_anywhere) {
      const Values raw(fetched.raw);
      gradient = norm.finish(gradient, raw);
      plain += gradient;
      times_raw = mul_add(gradient, raw, times_raw);
    }
    lanes.write(gradient, sink.gradient, pixel);
  };
  if (lanes.count > 0) for_own_pixels<kInFlight>(shape, fetch, use);
  if (!sink.finishes.empty()) store_channel_sums(lanes, plain, times_raw, to.sums(gridDim.y));
}

inline size_t delivery_bytes(const GradientSink& sink, Cuda on) {
  return sink.finishes.empty() ? 0 : Delivery{.sink = sink}.sums(most_sweep_parts(on)).bytes();
}

/// `L` must suit the sink, the input's raw values and what `gather` reads.
template <class L, int kInFlight, class Gather>
void deliver(const Gather& gather, const Delivery& to, Cuda on) {
  const Grid grid = sweep_grid<L>(to.sink.gradient.shape, on);
  launch(deliver_gradient<L, kInFlight, Gather>, grid, on, to, gather);
  if (to.sink.finishes.empty()) return;
  run(ConcludeGradient{.sums = to.sums(grid.blocks.y), .sink = to.sink, .norm = to.input.norm}, on);
}

}  // namespace rankfold::cuda
