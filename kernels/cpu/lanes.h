// The neighbouring channels that fill one vector, and how they are read and written.

#if defined(RANKFOLD_CPU_LANES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RANKFOLD_CPU_LANES_H
#undef RANKFOLD_CPU_LANES_H
#else
#define RANKFOLD_CPU_LANES_H
#endif

#include <algorithm>

#include "kernels/cpu/simd.h"
#include "kernels/math/lane_norm.h"
#include "kernels/operands.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {

/// `count` channels from `first` on, in views whose elements are `T`.
template <class T>
struct Lanes {
  using Values = Floats;
  using Norm = math::LaneNorm<Floats, Mask>;

  int first;
  int count;

  static Lanes from(int channel, int channels) {
    return {channel, std::min(kLanes, channels - channel)};
  }

  ChannelRange channels() const { return {first, first + count}; }

  Floats read(const View& view, int pixel) const {
    return load(view.pixel<T>(pixel) + first, count);
  }

  void write(Floats values, const View& view, int pixel) const {
    store(values, view.pixel<T>(pixel) + first, count);
  }

  void write_bytes(Floats values, const View& view, int pixel) const {
    store(values, view.pixel<uint8_t>(pixel) + first, count);
  }

  Mask bytes_equal(const View& view, int pixel, int byte) const {
    return load(view.pixel<uint8_t>(pixel) + first, count) == Floats(static_cast<float>(byte));
  }

  /// The norm of `input` on the lanes in `bits`.
  Norm norm_on(uint32_t bits, const ActivationView& input) const {
    const Floats zero(0.0F);
    if (bits == 0) return {zero, zero, zero > zero, false, input.nonlinearity};
    float flags[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) flags[lane] = static_cast<float>(bits >> lane & 1U);
    return {.scale = load(input.norm.scale() + first, count),
            .shift = load(input.norm.shift() + first, count),
            .applies = load(flags) > zero,
            .applies_anywhere = true,
            .nonlinearity = input.nonlinearity};
  }

  Norm pending_norm(const ActivationView& input) const {
    return norm_on(math::pending_lanes(input, channels()), input);
  }
};

}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
