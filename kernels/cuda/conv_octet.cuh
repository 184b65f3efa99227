// Eight channels of one pixel, the unit in which convolutions move and transform values.
#pragma once

#include <type_traits>

#include "kernels/cuda/conv_plan.h"
#include "kernels/cuda/packet.cuh"

namespace rankfold::cuda {

template <class T>
inline constexpr bool kIsBf16 = std::is_same_v<T, BFloat16>;

/// What a kernel knows about its operands when it is compiled.
template <class T, Regularity kRegularity>
struct Format {
  using Element = T;
  static constexpr bool kIsRagged = kRegularity == Regularity::kRagged;
  static constexpr bool kIsStem = kRegularity == Regularity::kStem;
};

template <class T>
using Octet = Packet<T, kOctet>;
using OctetFloats = Floats<kOctet>;

/// One element at a time, from `elements[index_of(channel)]`, or zero for a negative index.
template <class T, class IndexOf>
__device__ __forceinline__ Octet<T> gather(const T* elements, IndexOf index_of) {
  using Bits = typename Octet<T>::Bits;
  Octet<T> octet{};
#pragma unroll
  for (int channel = 0; channel < kOctet; ++channel) {
    const int index = index_of(channel);
    const uint32_t bits = index < 0 ? 0 : reinterpret_cast<const Bits*>(elements)[index];
    octet.words[channel / octet.kPerWord] |= bits << octet.shift_of(channel);
  }
  return octet;
}

/// Starts to copy the first `count` channels, from a 16-byte boundary, and zeros for the rest.
template <class F>
__device__ __forceinline__ void copy_octet_async(uint32_t address,
                                                 const typename F::Element* source, int count) {
  if constexpr (!kIsBf16<typename F::Element>) {
    copy_part_async(address, source, 4 * min(count, 4));
    copy_part_async(address + 16, source + 4, 4 * max(count - 4, 0));
  } else if constexpr (F::kIsRagged) {
    copy_part_async(address, source, 2 * count);
  } else {
    copy_async(address, source, count > 0);
  }
}

/// The same octet of every pixel of a view. Channels after the view's last read as zero.
template <class F>
class OctetColumn {
 public:
  using T = typename F::Element;

  __device__ __forceinline__ OctetColumn(const View& view, int first_channel)
      : first_(view.as<T>() + first_channel),
        pitch_(view.stride * static_cast<int>(sizeof(T))),
        count_(view.shape.c - first_channel),
        is_aligned_(!F::kIsRagged || view.is_aligned(16)) {
    if constexpr (F::kIsRagged) count_ = min(max(count_, 0), kOctet);
  }

  __device__ __forceinline__ bool exists() const { return count_ > 0; }
  __device__ __forceinline__ bool is_aligned() const { return is_aligned_; }

  /// Needs an aligned view.
  __device__ __forceinline__ void copy_async(uint32_t address, int pixel, bool pixel_exists) const {
    copy_octet_async<F>(address, at(pixel), pixel_exists ? count_ : 0);
  }

  /// This and `store` need an octet that exists.
  __device__ __forceinline__ Octet<T> load(int pixel) const {
    if (is_whole()) return *reinterpret_cast<const Octet<T>*>(at(pixel));
    return gather(at(pixel), [&](int channel) { return channel < count_ ? channel : -1; });
  }

  __device__ __forceinline__ void store(int pixel, const Octet<T>& octet) const {
    if (is_whole()) {
      *reinterpret_cast<Octet<T>*>(at(pixel)) = octet;
      return;
    }
    auto* elements = reinterpret_cast<typename Octet<T>::Bits*>(at(pixel));
#pragma unroll
    for (int channel = 0; channel < kOctet; ++channel) {
      if (channel < count_) elements[channel] = octet.bits(channel);
    }
  }

 private:
  __device__ __forceinline__ T* at(int pixel) const { return stride_from(first_, pixel, pitch_); }
  __device__ __forceinline__ bool is_whole() const {
    return !F::kIsRagged || (is_aligned_ && count_ == kOctet);
  }

  T* first_;
  int pitch_;
  int count_;
  bool is_aligned_;
};

}  // namespace rankfold::cuda
