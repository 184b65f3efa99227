// How a thread reads and writes an anchor's channels in the views of a detection head.
#pragma once

#include "kernels/cuda/lanes.cuh"
#include "kernels/math/box_decoding.h"

namespace rankfold::cuda {

/// Calls `body` with the widest `Lanes` that a view, and its gradient if any, allow. Choosing on
/// the device lets one kernel serve all levels, and box and class views of different alignment.
template <class T, class Body>
__device__ __forceinline__ void with_widest_lanes(const View& view, const View& gradient,
                                                  Body body) {
  constexpr int kPacketBytes = 16;
  if (view.is_aligned(kPacketBytes) && gradient.is_aligned(kPacketBytes)) {
    body(Lanes<T, kPacketBytes / sizeof(T)>{});
  } else {
    body(Lanes<T, 1>{});
  }
}

template <class T>
__device__ __forceinline__ math::Bins<float> read_bins(const View& view, const Anchor& anchor,
                                                       int side) {
  math::Bins<float> bins;
  with_widest_lanes<T>(view, {}, [&]<class L>(L) {
#pragma unroll
    for (int first = 0; first < kDistanceBins; first += L::kSize) {
      const L lanes{side * kDistanceBins + first, L::kSize};
      const auto values = lanes.read(view, pixel_of(view, anchor));
#pragma unroll
      for (int lane = 0; lane < L::kSize; ++lane) bins.at[first + lane] = values[lane];
    }
  });
  return bins;
}

template <class T>
__device__ __forceinline__ void write_bins(const math::Bins<float>& bins, const View& view,
                                           const Anchor& anchor, int side) {
  with_widest_lanes<T>(view, {}, [&]<class L>(L) {
#pragma unroll
    for (int first = 0; first < kDistanceBins; first += L::kSize) {
      const L lanes{side * kDistanceBins + first, L::kSize};
      lanes.write(each_lane<L::kSize>([&](int lane) { return bins.at[first + lane]; }), view,
                  pixel_of(view, anchor));
    }
  });
}

/// One side of an anchor's box, in pixels.
template <class T>
__device__ __forceinline__ float decode_edge(const DetectionHead& head, const Anchor& anchor,
                                             int side) {
  const auto logits = read_bins<T>(head.items[anchor.level].box_logits, anchor, side);
  return math::edge_at(point_of(head, anchor), side, math::side_distribution(logits).distance);
}

}  // namespace rankfold::cuda
