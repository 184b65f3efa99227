// What both back ends of non-maximum suppression know about candidates. A candidate is a `Rank` of
// its score and of anchor * classes + class.
#pragma once

#include "kernels/math/box_decoding.h"
#include "kernels/math/rank.h"
#include "kernels/nms.h"

namespace rankfold::math {

/// A logit that is not above this has no score above `confidence`, which spares nearly all of them
/// the sigmoid.
inline float hopeless_logit(float confidence) {
  // Far more than any sigmoid's error.
  constexpr float kMargin = 1e-3F;
  const float score = clamp(confidence * (1 - kMargin), 0.0F, 1.0F);
  return log(score / (1 - score));
}

/// `kNoRank` unless the score exceeds the threshold, as a NaN does not.
RANKFOLD_INLINE Rank candidate_of(float score, int anchor, int class_id,
                                  const DecodeAndSuppress& op) {
  if (score > op.options.confidence)
    return rank_of(score, anchor * class_count(op.head) + class_id);
  return kNoRank;
}

RANKFOLD_INLINE Anchor anchor_of(Rank candidate, const DetectionHead& head, int image) {
  return find_anchor(head, image, index_of(candidate) / class_count(head));
}

RANKFOLD_INLINE Detection detection_of(Rank candidate, const Edges<float>& box,
                                       const DetectionHead& head) {
  return {box_of(box), index_of(candidate) % class_count(head), score_of(candidate)};
}

/// Whether a kept box removes another. Classes are floats so that vectors can hold them.
template <class T>
RANKFOLD_INLINE auto suppresses(const Edges<T>& kept, T kept_class, const Edges<T>& other,
                                T other_class, T iou_threshold) {
  const Overlap<T> areas = overlap(kept, other);
  // No division; and false for a pair of empty boxes, and where there is a NaN.
  return areas.intersection >
         select(kept_class == other_class, iou_threshold * areas.union_area, areas.intersection);
}

}  // namespace rankfold::math
