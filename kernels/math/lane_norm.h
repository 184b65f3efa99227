// Norm and activation (kernels/operands.h) for a vector of neighbouring channels, of which only
// some may have them.
#pragma once

#include "kernels/operands.h"

namespace rankfold::math {

/// A bit for each of the channels `lanes` that lies in `range`.
RANKFOLD_INLINE uint32_t lanes_in(ChannelRange range, ChannelRange lanes) {
  const ChannelRange common = range.intersect(lanes).shifted(-lanes.begin);
  return common.empty() ? 0 : (1U << common.end) - (1U << common.begin);
}

RANKFOLD_INLINE uint32_t pending_lanes(const ActivationView& input, ChannelRange lanes) {
  uint32_t bits = 0;
  for (const ChannelRange& range : input.pending) bits |= lanes_in(range, lanes);
  return bits;
}

RANKFOLD_INLINE uint32_t finished_lanes(const GradientSink& sink, ChannelRange lanes) {
  uint32_t bits = 0;
  for (const Finish& finish : sink.finishes) bits |= lanes_in(finish.channels, lanes);
  return bits;
}

template <class T, class Mask>
struct LaneNorm {
  T scale;
  T shift;
  Mask applies;
  bool applies_anywhere;
  Nonlinearity nonlinearity;

  RANKFOLD_INLINE T value_of(T raw) const {
    if (!applies_anywhere) return raw;
    return select(applies, activate(nonlinearity, mul_add(scale, raw, shift)), raw);
  }

  /// Turns the gradient of the values into dz.
  RANKFOLD_INLINE T finish(T gradient, T raw) const {
    const T slope = activation_slope(nonlinearity, mul_add(scale, raw, shift));
    return select(applies, gradient * slope, gradient);
  }
};

}  // namespace rankfold::math
