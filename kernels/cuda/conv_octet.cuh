// Eight channels of one pixel, the unit in which convolutions move and transform values.
#pragma once

#include <type_traits>

#include "kernels/cuda/conv_plan.h"
#include "kernels/cuda/ptx.cuh"

namespace rankfold::cuda {

template <class T>
inline constexpr bool kIsBf16 = std::is_same_v<T, BFloat16>;

template <class T>
struct alignas(16) Octet {
  static constexpr int kWords = kOctet * sizeof(T) / sizeof(uint32_t);
  uint32_t words[kWords];

  __device__ __forceinline__ float operator[](int channel) const {
    if constexpr (!kIsBf16<T>) return __uint_as_float(words[channel]);
    const uint32_t pair = words[channel / 2];
    return __uint_as_float(channel % 2 == 0 ? pair << 16U : pair & 0xFFFF0000U);
  }
};

struct Floats {
  float values[kOctet];

  __device__ __forceinline__ float& operator[](int channel) { return values[channel]; }
  __device__ __forceinline__ float operator[](int channel) const { return values[channel]; }
};

/// Of `value_of(channel)`.
template <class ValueOf>
__device__ __forceinline__ Floats make_floats(ValueOf value_of) {
  Floats floats;
#pragma unroll
  for (int channel = 0; channel < kOctet; ++channel) floats[channel] = value_of(channel);
  return floats;
}

template <class T>
__device__ __forceinline__ Floats widen(const Octet<T>& octet) {
  return make_floats([&](int channel) { return octet[channel]; });
}

template <class T>
__device__ __forceinline__ Octet<T> narrow(const Floats& floats) {
  Octet<T> octet;
#pragma unroll
  for (int word = 0; word < Octet<T>::kWords; ++word) {
    if constexpr (kIsBf16<T>) {
      octet.words[word] = to_bf16_pair(floats[2 * word], floats[2 * word + 1]);
    } else {
      octet.words[word] = __float_as_uint(floats[word]);
    }
  }
  return octet;
}

template <class T>
using BitsOf = std::conditional_t<kIsBf16<T>, uint16_t, uint32_t>;

/// One element at a time, from `elements[index_of(channel)]`, or zero for a negative index.
template <class T, class IndexOf>
__device__ __forceinline__ Octet<T> gather(const T* elements, IndexOf index_of) {
  constexpr int kPerWord = kOctet / Octet<T>::kWords;
  Octet<T> octet{};
#pragma unroll
  for (int channel = 0; channel < kOctet; ++channel) {
    const int index = index_of(channel);
    const uint32_t bits = index < 0 ? 0 : reinterpret_cast<const BitsOf<T>*>(elements)[index];
    octet.words[channel / kPerWord] |= bits << (channel % kPerWord * 16);
  }
  return octet;
}

/// Starts to copy the first `count` channels, from a 16-byte boundary, and zeros for the rest.
template <class T>
__device__ __forceinline__ void copy_octet_async(int offset, const T* source, int count) {
  if constexpr (kIsBf16<T>) {
    copy_async(offset, source, 2 * count);
  } else {
    copy_async(offset, source, 4 * min(count, 4));
    copy_async(offset + 16, source + 4, 4 * max(count - 4, 0));
  }
}

/// The same octet of every pixel of a view. Channels after the view's last read as zero.
template <class T>
class OctetColumn {
 public:
  __device__ __forceinline__ OctetColumn(const View& view, int first_channel)
      : first_(view.as<T>() + first_channel),
        stride_(view.stride),
        count_(min(max(view.shape.c - first_channel, 0), kOctet)),
        is_aligned_(view.is_aligned(16)) {}

  __device__ __forceinline__ bool is_aligned() const { return is_aligned_; }
  __device__ __forceinline__ int count() const { return count_; }
  __device__ __forceinline__ T* at(int pixel) const { return first_ + int64_t{pixel} * stride_; }

  __device__ __forceinline__ Octet<T> load(int pixel) const {
    if (is_whole()) return *reinterpret_cast<const Octet<T>*>(at(pixel));
    return gather(at(pixel), [&](int channel) { return channel < count_ ? channel : -1; });
  }

  __device__ __forceinline__ void store(int pixel, const Octet<T>& octet) const {
    if (is_whole()) {
      *reinterpret_cast<Octet<T>*>(at(pixel)) = octet;
      return;
    }
    constexpr int kPerWord = kOctet / Octet<T>::kWords;
    auto* elements = reinterpret_cast<BitsOf<T>*>(at(pixel));
#pragma unroll
    for (int channel = 0; channel < kOctet; ++channel) {
      const uint32_t bits = octet.words[channel / kPerWord] >> (channel % kPerWord * 16);
      if (channel < count_) elements[channel] = bits;
    }
  }

 private:
  __device__ __forceinline__ bool is_whole() const { return is_aligned_ && count_ == kOctet; }

  T* first_;
  int stride_;
  int count_;
  bool is_aligned_;
};

/// A value for the formulas of kernels/math whose result is rounded to bf16, which hides the error
/// of a sigmoid made from one special-function instruction and not two.
struct Coarse {
  float value;

  __device__ explicit Coarse(float exact) : value(exact) {}
  __device__ explicit operator float() const { return value; }

  friend __device__ Coarse operator*(Coarse a, Coarse b) { return Coarse(a.value * b.value); }
  friend __device__ Coarse operator-(Coarse a, Coarse b) { return Coarse(a.value - b.value); }
  friend __device__ bool operator<(Coarse a, Coarse b) { return a.value < b.value; }
  friend __device__ bool operator>(Coarse a, Coarse b) { return a.value > b.value; }
  friend __device__ Coarse select(bool condition, Coarse a, Coarse b) { return condition ? a : b; }
  friend __device__ Coarse mul_add(Coarse a, Coarse b, Coarse addend) {
    return Coarse(fmaf(a.value, b.value, addend.value));
  }
  friend __device__ Coarse sigmoid(Coarse x) {
    return Coarse(fmaf(coarse_tanh(0.5F * x.value), 0.5F, 0.5F));
  }
};

/// A norm and activation for the channels of an octet that are in its mask.
template <class T>
class OctetNorm {
 public:
  __device__ __forceinline__ OctetNorm(Nonlinearity kind, int table, int octet)
      : kind_(kind), norm_((&shared_at<Coefficients<2>>(table))[octet]) {}

  __device__ __forceinline__ bool is_empty() const { return norm_.mask == 0; }

  __device__ __forceinline__ Floats activate(const Floats& raw) const {
    return replace(raw, [&](Nonlinearity kind, int channel) {
      return static_cast<float>(math::activate(kind, normalised(raw, channel)));
    });
  }

  __device__ __forceinline__ Floats times_slope(const Floats& gradient, const Floats& raw) const {
    return replace(gradient, [&](Nonlinearity kind, int channel) {
      return gradient[channel] *
             static_cast<float>(math::activation_slope(kind, normalised(raw, channel)));
    });
  }

 private:
  using Value = std::conditional_t<kIsBf16<T>, Coarse, float>;

  __device__ __forceinline__ Value normalised(const Floats& raw, int channel) const {
    return Value(fmaf(norm_.rows[0][channel], raw[channel], norm_.rows[1][channel]));
  }

  /// Branches once for the octet, and not for each channel.
  template <class Formula>
  __device__ __forceinline__ Floats replace(const Floats& others, Formula formula) const {
    const auto all = [&](Nonlinearity kind) {
      return make_floats([&](int channel) { return formula(kind, channel); });
    };
    const bool is_full = norm_.mask == 0xFFU;
    if (is_full && kind_ == Nonlinearity::kSilu) return all(Nonlinearity::kSilu);
    if (is_full && kind_ == Nonlinearity::kRelu) return all(Nonlinearity::kRelu);
    return make_floats([&](int channel) {
      return (norm_.mask >> channel & 1U) != 0 ? formula(kind_, channel) : others[channel];
    });
  }

  Nonlinearity kind_;
  Coefficients<2> norm_;
};

}  // namespace rankfold::cuda
