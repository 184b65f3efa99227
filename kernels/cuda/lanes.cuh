// The few neighbouring channels that one thread owns: how they are read and written in one access,
// and a vector of floats for them that speaks the vocabulary of kernels/math/scalar.h.
#pragma once

#include <cuda_bf16.h>

#include <algorithm>
#include <initializer_list>
#include <type_traits>

#include "kernels/math/lane_norm.h"
#include "kernels/operands.h"

namespace rankfold::cuda {

template <class T, int kSize>
struct LaneArray {
  T lanes[kSize];

  LaneArray() = default;
  __device__ explicit LaneArray(T value) {
#pragma unroll
    for (T& lane : lanes) lane = value;
  }
  __device__ T& operator[](int lane) { return lanes[lane]; }
  __device__ T operator[](int lane) const { return lanes[lane]; }
};

template <int kSize>
using Floats = LaneArray<float, kSize>;
template <int kSize>
using Mask = LaneArray<bool, kSize>;

template <int kSize, class Formula>
__device__ __forceinline__ auto each_lane(Formula formula) {
  LaneArray<decltype(formula(0)), kSize> result;
#pragma unroll
  for (int lane = 0; lane < kSize; ++lane) result[lane] = formula(lane);
  return result;
}

#define RANKFOLD_LANEWISE(op)                                                     \
  template <int kSize>                                                            \
  __device__ __forceinline__ auto operator op(Floats<kSize> a, Floats<kSize> b) { \
    return each_lane<kSize>([&](int lane) { return a[lane] op b[lane]; });        \
  }
RANKFOLD_LANEWISE(+)
RANKFOLD_LANEWISE(-)
RANKFOLD_LANEWISE(*)
RANKFOLD_LANEWISE(<)
RANKFOLD_LANEWISE(>)
RANKFOLD_LANEWISE(==)
#undef RANKFOLD_LANEWISE

template <int kSize>
__device__ __forceinline__ void operator+=(Floats<kSize>& a, Floats<kSize> b) {
  a = a + b;
}

template <int kSize>
__device__ __forceinline__ Floats<kSize> select(Mask<kSize> condition, Floats<kSize> if_true,
                                                Floats<kSize> if_false) {
  return each_lane<kSize>(
      [&](int lane) { return math::select(condition[lane], if_true[lane], if_false[lane]); });
}

template <int kSize>
__device__ __forceinline__ Floats<kSize> mul_add(Floats<kSize> a, Floats<kSize> b,
                                                 Floats<kSize> addend) {
  return each_lane<kSize>([&](int lane) { return fmaf(a[lane], b[lane], addend[lane]); });
}

template <int kSize>
__device__ __forceinline__ Floats<kSize> sigmoid(Floats<kSize> x) {
  return each_lane<kSize>([&](int lane) { return math::sigmoid(x[lane]); });
}

/// Elements as they lie in memory. Whole words keep a load that is in flight in few registers.
template <class T, int kSize>
struct alignas(sizeof(T) * kSize) Packet {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t,
                                  std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>;
  using Word = std::conditional_t<kSize == 1, Bits, uint32_t>;
  static constexpr int kPerWord = sizeof(Word) / sizeof(T);

  Word words[kSize / kPerWord];

  __device__ static constexpr int shift_of(int lane) { return lane % kPerWord * 8 * sizeof(T); }
  __device__ Bits bits(int lane) const { return words[lane / kPerWord] >> shift_of(lane); }

  __device__ static Packet of(Floats<kSize> values) {
    Packet packet{};
#pragma unroll
    for (int lane = 0; lane < kSize; ++lane) {
      Word& word = packet.words[lane / kPerWord];
      if constexpr (std::is_same_v<T, float>) {
        word = __float_as_uint(values[lane]);
      } else if constexpr (std::is_same_v<T, uint8_t>) {
        word |= __float2uint_rz(values[lane]) << shift_of(lane);
      } else if constexpr (kSize == 1) {
        word = BFloat16(values[lane]).bits;
      } else if (lane % 2 == 0) {
        word = std::bit_cast<Word>(
            __nv_bfloat162_raw(__floats2bfloat162_rn(values[lane], values[lane + 1])));
      }
    }
    return packet;
  }

  /// For floating-point elements, which are the leading bits of a float.
  __device__ explicit operator Floats<kSize>() const {
    return each_lane<kSize>([&](int lane) {
      const uint32_t leading = uint32_t{words[lane / kPerWord]} >> shift_of(lane);
      return __uint_as_float(leading << (32 - 8 * sizeof(T)));
    });
  }
};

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
