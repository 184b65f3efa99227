// From box logits to boxes: a side's distance from its anchor, in cells, is the mean bin of the
// softmax of its logits.
#pragma once

#include "kernels/anchors.h"
#include "kernels/math/box.h"

namespace rankfold::math {

inline constexpr int kBoxChannels = kSides * kDistanceBins;

/// One value for each distance bin of a side.
template <class T>
struct Bins {
  T at[kDistanceBins];
};

template <class T>
struct SideDistribution {
  /// The probabilities, times `total`.
  Bins<T> odds;
  T total;
  T top_logit;
  /// NaN unless every logit is finite.
  T distance;
};

template <class T>
RANKFOLD_INLINE SideDistribution<T> side_distribution(const Bins<T>& logits) {
  SideDistribution<T> side;
  side.top_logit = logits.at[0];
  for (const T& logit : logits.at) side.top_logit = maximum(side.top_logit, logit);
  side.total = T(0.0F);
  T moment(0.0F);
  T poison(0.0F);
  for (int bin = 0; bin < kDistanceBins; ++bin) {
    side.odds.at[bin] = exp(logits.at[bin] - side.top_logit);
    side.total += side.odds.at[bin];
    moment = mul_add(side.odds.at[bin], T(static_cast<float>(bin)), moment);
    poison = mul_add(logits.at[bin], T(0.0F), poison);
  }
  side.distance = moment / side.total + poison;
  return side;
}

/// The pixel coordinate of the side that lies `distance` cells from an anchor.
RANKFOLD_INLINE float edge_at(const AnchorPoint& anchor, int side, float distance) {
  return (anchor.along(side % 2) + outward(side) * distance) * anchor.stride;
}

/// A box in pixels, as seen from an anchor: in its cells, with the anchor at the origin.
RANKFOLD_INLINE Edges<float> seen_from(const AnchorPoint& anchor, const Edges<float>& box) {
  const float per_stride = 1 / anchor.stride;
  return {{box.at[0] * per_stride - anchor.x, box.at[1] * per_stride - anchor.y,
           box.at[2] * per_stride - anchor.x, box.at[3] * per_stride - anchor.y}};
}

}  // namespace rankfold::math
