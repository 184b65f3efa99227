// A few neighbouring channels in one thread: packed as they lie in memory, and as a vector of
// floats that speaks the vocabulary of kernels/math/scalar.h.
#pragma once

#include <algorithm>
#include <type_traits>

#include "core/dtype.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/math/scalar.h"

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
struct alignas(std::min<size_t>(16, sizeof(T) * kSize)) Packet {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t,
                                  std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>;
  using Word = std::conditional_t<kSize == 1, Bits, uint32_t>;
  static constexpr int kPerWord = sizeof(Word) / sizeof(T);
  static constexpr int kWords = kSize / kPerWord;

  Word words[kWords];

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
        word = to_bf16_pair(values[lane], values[lane + 1]);
      }
    }
    return packet;
  }

  /// For floating-point elements, which are the leading bits of a float.
  __device__ float operator[](int lane) const {
    const uint32_t leading = uint32_t{words[lane / kPerWord]} >> shift_of(lane);
    return __uint_as_float(leading << (32 - 8 * sizeof(T)));
  }
  __device__ Floats<kSize> widen() const {
    return each_lane<kSize>([&](int lane) { return (*this)[lane]; });
  }
  __device__ explicit operator Floats<kSize>() const { return widen(); }
};

}  // namespace rankfold::cuda
