// The few neighbouring channels that one thread owns, and how they are read and written in one
// access.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "kernels/cuda/packet.cuh"
#include "kernels/math/lane_norm.h"
#include "kernels/operands.h"

namespace rankfold::cuda {

/// `kSize` channels from `first` on, of which `count` exist. Reads may take in the others, as
/// `View` allows; writes leave them alone.
template <class T, int kLanes>
struct Lanes {
  static constexpr int kSize = kLanes;
  using Element = T;
  using Packed = Packet<T, kSize>;
  using Values = Floats<kSize>;
  using Norm = math::LaneNorm<Values, Mask<kSize>>;

  int first = 0;
  int count = 0;

  __device__ static Lanes of(int packet, int channels) {
    return {packet * kSize, min(kSize, channels - packet * kSize)};
  }

  __device__ ChannelRange channels() const { return {first, first + count}; }

  /// In this form it takes one multiply-add for each pixel.
  template <class U>
  __device__ Packet<U, kSize>* address(const View& view, int pixel) const {
    const int pitch = view.stride * static_cast<int>(sizeof(U));
    auto* in_first_pixel = reinterpret_cast<std::byte*>(view.as<U>() + first);
    return reinterpret_cast<Packet<U, kSize>*>(in_first_pixel + int64_t{pixel} * pitch);
  }

  template <class U = T>
  __device__ Packet<U, kSize> load(const View& view, int pixel) const {
    return *address<U>(view, pixel);
  }

  template <class U>
  __device__ void store(Packet<U, kSize> packet, const View& view, int pixel) const {
    Packet<U, kSize>* to = address<U>(view, pixel);
    if (count == kSize) {
      *to = packet;
      return;
    }
#pragma unroll
    for (int lane = 0; lane < kSize - 1; ++lane) {
      if (lane < count) reinterpret_cast<decltype(packet.bits(0))*>(to)[lane] = packet.bits(lane);
    }
  }

  __device__ Values read(const View& view, int pixel) const { return Values(load(view, pixel)); }

  __device__ void write(Values values, const View& view, int pixel) const {
    store(Packed::of(values), view, pixel);
  }

  __device__ void write_bytes(Values values, const View& view, int pixel) const {
    store(Packet<uint8_t, kSize>::of(values), view, pixel);
  }

  __device__ Mask<kSize> bytes_equal(const View& view, int pixel, int byte) const {
    using Bytes = Packet<uint8_t, kSize>;
    const Bytes bytes = load<uint8_t>(view, pixel);
    const uint32_t everywhere = byte * 0x01010101U;
    // In this form each lane is one logic instruction.
    return each_lane<kSize>([&](int lane) {
      const uint32_t differences = bytes.words[lane / Bytes::kPerWord] ^ everywhere;
      return (differences & 0xFFU << Bytes::shift_of(lane)) == 0;
    });
  }

  /// For results with a float for each channel, `step` apart, which need not be aligned.
  __device__ void scatter(Values values, float* to, int step = 1) const {
#pragma unroll
    for (int lane = 0; lane < kSize; ++lane) {
      if (lane < count) to[(first + lane) * step] = values[lane];
    }
  }

  /// Of a float for each channel, those of the lanes in `bits`; the others are 0.
  __device__ Values parameters(const float* row, uint32_t bits) const {
    const float* own = row + first;
    if constexpr (kSize % 4 == 0) {
      if (bits == (1U << kSize) - 1 && reinterpret_cast<uintptr_t>(own) % sizeof(float4) == 0) {
        // The compiler would merge plain loads with the scalar ones below.
        const auto quads = each_lane<kSize / 4>(
            [&](int quad) { return __ldg(reinterpret_cast<const float4*>(own) + quad); });
        return std::bit_cast<Values>(quads);
      }
    }
    return each_lane<kSize>([&](int lane) { return bits >> lane & 1U ? own[lane] : 0.0F; });
  }

  /// The norm of `input` on the lanes in `bits`.
  __device__ Norm norm_on(uint32_t bits, const ActivationView& input) const {
    if (bits == 0) return {};
    return {.scale = parameters(input.norm.scale(), bits),
            .shift = parameters(input.norm.shift(), bits),
            .applies = each_lane<kSize>([&](int lane) { return (bits >> lane & 1U) != 0; }),
            .applies_anywhere = true,
            .nonlinearity = input.nonlinearity};
  }

  __device__ Norm pending_norm(const ActivationView& input) const {
    return norm_on(math::pending_lanes(input, channels()), input);
  }
};

/// Whether packets of `lanes` elements are aligned in all `views`. Absent ones count as aligned.
inline bool hold_packets(std::initializer_list<View> views, int lanes) {
  return std::ranges::all_of(
      views, [&](const View& view) { return view.is_aligned(lanes * size_of(view.dtype)); });
}

/// Calls `body` with the `Lanes` for the type of the first view: 16 bytes wide if all views allow
/// it, and otherwise a single channel.
template <class Body>
void with_lanes(std::initializer_list<View> views, Body body) {
  with_element_type(views.begin()->dtype, [&]<class T>(T) {
    constexpr int kWide = 16 / sizeof(T);
    if (hold_packets(views, kWide)) return body(Lanes<T, kWide>{});
    body(Lanes<T, 1>{});
  });
}

}  // namespace rankfold::cuda
