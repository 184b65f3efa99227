// Per-channel coefficients in shared memory, and the norm and activation that they stand for.
#pragma once

#include "kernels/cuda/conv_octet.cuh"
#include "kernels/cuda/conv_pipeline.cuh"

namespace rankfold::cuda {

/// A value for the formulas of kernels/math whose result is rounded to bf16. That hides the error
/// of sigmoid(z) = (1 + tanh(z / 2)) / 2 from one special-function instruction, in place of two.
/// It carries its half along; the compiler drops whichever of the two a formula does not need.
struct Coarse {
  float value;
  float half;

  /// A sigmoid, left open so that its product with a value takes one more instruction only.
  struct Gate {
    float tanh;
    __device__ operator Coarse() const { return Coarse(fmaf(tanh, 0.5F, 0.5F)); }
  };

  __device__ explicit Coarse(float whole) : value(whole), half(0.5F * whole) {}
  __device__ explicit operator float() const { return value; }

  static __device__ Coarse twice(float own_half) {
    Coarse whole(own_half + own_half);
    whole.half = own_half;
    return whole;
  }

  friend __device__ Gate sigmoid(Coarse z) { return {coarse_tanh(z.half)}; }
  friend __device__ Coarse operator*(Coarse a, Gate b) {
    return Coarse(fmaf(a.half, b.tanh, a.half));
  }
  friend __device__ Coarse operator*(Coarse a, Coarse b) { return Coarse(a.value * b.value); }
  friend __device__ Coarse operator-(Coarse a, Coarse b) { return Coarse(a.value - b.value); }
  friend __device__ bool operator<(Coarse a, Coarse b) { return a.half < b.half; }
  friend __device__ bool operator>(Coarse a, Coarse b) { return a.half > b.half; }
  friend __device__ Coarse select(bool condition, Coarse a, Coarse b) { return condition ? a : b; }
  friend __device__ Coarse mul_add(Coarse a, Coarse b, Coarse addend) {
    return Coarse(fmaf(a.value, b.value, addend.value));
  }
};

struct ChannelCoefficients {
  float rows[3];
  bool applies;
};

/// Fills a table with `coefficients_of(channel)` for `octets` from `first_channel` on.
template <int kRows, class CoefficientsOf>
__device__ __forceinline__ void tabulate_coefficients(const Block& block, int table,
                                                      int first_channel, int octets,
                                                      CoefficientsOf coefficients_of) {
  const int channels = octets * kOctet;
#pragma unroll 1
  for (int index = thread_index(); index < round_up(channels, kWarpSize); index += thread_count()) {
    const ChannelCoefficients own = coefficients_of(first_channel + index);
    const uint32_t warp_mask = __ballot_sync(kAllLanes, own.applies);
    if (index >= channels) continue;
    auto& entry = block.shared.at<Coefficients<kRows>>(table, index / kOctet);
#pragma unroll
    for (int row = 0; row < kRows; ++row) entry.rows[row][index % kOctet] = own.rows[row];
    if (index % kOctet == 0) entry.mask = warp_mask >> lane_index() & 0xFFU;
  }
}

/// A norm and activation for the channels of an octet that are in its mask.
template <class F>
class OctetNorm {
 public:
  /// A channel's part of the table.
  static __device__ __forceinline__ ChannelCoefficients entry(float scale, float shift) {
    constexpr float kFactor = kIsCoarse ? 0.5F : 1.0F;
    return {{kFactor * scale, kFactor * shift}, true};
  }

  static __device__ __forceinline__ ChannelCoefficients entry(const NormTable& norm, int channel,
                                                              bool applies) {
    return applies ? entry(norm.scale()[channel], norm.shift()[channel]) : ChannelCoefficients{};
  }

  __device__ __forceinline__ OctetNorm(const Block& block, int table, int octet)
      : norm_(block.shared.at<Coefficients<2>>(table, octet)) {}

  __device__ __forceinline__ bool is_empty() const { return norm_.mask == 0; }

  /// This and `times_slope` need a mask that is not empty.
  __device__ __forceinline__ OctetFloats activate(Nonlinearity kind, const OctetFloats& raw) const {
    return replace(raw, [&](int channel) {
      return static_cast<float>(math::activate(kind, normalised(raw, channel)));
    });
  }

  __device__ __forceinline__ OctetFloats times_slope(Nonlinearity kind, const OctetFloats& gradient,
                                                     const OctetFloats& raw) const {
    return replace(gradient, [&](int channel) {
      return gradient[channel] *
             static_cast<float>(math::activation_slope(kind, normalised(raw, channel)));
    });
  }

 private:
  static constexpr bool kIsCoarse = kIsBf16<typename F::Element>;

  __device__ __forceinline__ auto normalised(const OctetFloats& raw, int channel) const {
    const float z = fmaf(norm_.rows[0][channel], raw[channel], norm_.rows[1][channel]);
    if constexpr (kIsCoarse) {
      return Coarse::twice(z);
    } else {
      return z;
    }
  }

  template <class Formula>
  __device__ __forceinline__ OctetFloats replace(const OctetFloats& others, Formula formula) const {
    return each_lane<kOctet>([&](int channel) {
      const float replaced = formula(channel);
      return !F::kIsRagged || (norm_.mask >> channel & 1U) != 0 ? replaced : others[channel];
    });
  }

  Coefficients<2> norm_;
};

/// Calls `body` with `kind` as a constant, which takes the choice out of its loops.
template <class Body>
__device__ __forceinline__ void with_constant(Nonlinearity kind, Body body) {
  if (kind == Nonlinearity::kSilu) {
    body(Nonlinearity::kSilu);
  } else if (kind == Nonlinearity::kRelu) {
    body(Nonlinearity::kRelu);
  } else {
    body(Nonlinearity::kNone);
  }
}

}  // namespace rankfold::cuda
