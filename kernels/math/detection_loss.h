// The terms of the detection loss at one anchor, each with its gradient. An anchor that is assigned
// to a truth has a weight q; for any other, q is 0.
//
//   box          = q * (1 - CIoU(predicted, truth))
//   classes      = sum over classes of ln(1 + e^z) - y * z, where y is q for the truth's class
//   distribution = q * mean over sides of the cross-entropy to the two bins around the true
//   distance
#pragma once

#include "kernels/detection_loss.h"
#include "kernels/math/box_decoding.h"

namespace rankfold::math {

/// ln(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x)). It keeps its relative precision for a tiny
/// x, which nearly every class logit gives.
template <class T>
RANKFOLD_INLINE T log_of_one_plus(T x) {
  // The ratio is at most 1/3, so the first term left out is below 2^-26.
  constexpr float kCoefficients[] = {2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F};
  const T ratio = x / (T(2.0F) + x);
  const T square = ratio * ratio;
  T series(2.0F / 13);
  for (const float coefficient : kCoefficients) series = mul_add(series, square, T(coefficient));
  return ratio * series;
}

template <class T>
struct ClassLoss {
  T value;
  T slope;
};

/// Neither result is finite unless the logit is.
template <class T>
RANKFOLD_INLINE ClassLoss<T> binary_cross_entropy(T logit, T target) {
  const T zero(0.0F);
  const T one(1.0F);
  const T decay = exp(-abs(logit));
  const T probability = select(logit > zero, one, decay) / (one + decay);
  return {.value = maximum(zero, logit) - target * logit + log_of_one_plus(decay),
          .slope = mul_add(logit, zero, probability - target)};
}

/// An anchor's boxes as seen from it (`seen_from`), and its weight.
template <class T>
struct BoxTarget {
  Edges<T> predicted;
  Edges<T> truth;
  T weight;
};

/// One side's share of an anchor's two box terms.
template <class T>
struct SideLoss {
  T box;
  T distribution;
  Bins<T> gradient;
};

/// The gradient is that of the terms times their `factors`.
template <class T>
RANKFOLD_INLINE SideLoss<T> side_loss(const Bins<T>& logits, int side, const BoxTarget<T>& target,
                                      const CompleteIou<T>& iou, DetectionLossTerms factors) {
  // Just short of the last bin, so that there is a bin on either side.
  constexpr float kFarthest = kDistanceBins - 1.01F;
  const T zero(0.0F);
  const T one(1.0F);
  const SideDistribution<T> predicted = side_distribution(logits);
  const T true_distance = clamp(T(outward(side)) * target.truth.pick(side), zero, T(kFarthest));
  const T side_weight = target.weight * T(1.0F / kSides);
  const T by_distance = T(-factors.box) * target.weight * iou.slope.pick(side);
  const T by_entropy = T(factors.distribution) * side_weight;
  const T per_total = one / predicted.total;

  SideLoss<T> loss;
  T entropy = log(predicted.total);
  for (int index = 0; index < kDistanceBins; ++index) {
    const T bin(static_cast<float>(index));
    const T wanted = maximum(zero, one - abs(true_distance - bin));
    const T probability = predicted.odds.at[index] * per_total;
    entropy = mul_add(wanted, predicted.top_logit - logits.at[index], entropy);
    loss.gradient.at[index] = mul_add(by_distance * probability, bin - predicted.distance,
                                      by_entropy * (probability - wanted));
  }
  loss.box = side_weight * (one - iou.value);
  loss.distribution = side_weight * entropy;
  return loss;
}

/// Each term's gain, times `multiple`, over the weight of the whole batch.
RANKFOLD_INLINE DetectionLossTerms term_factors(DetectionLossTerms gains, float total_weight,
                                                int multiple) {
  const float scale = static_cast<float>(multiple) / maximum(1.0F, total_weight);
  return {gains.box * scale, gains.classes * scale, gains.distribution * scale};
}

RANKFOLD_INLINE DetectionLossTerms conclude_loss(DetectionLossTerms sums, DetectionLossTerms gains,
                                                 float total_weight) {
  const DetectionLossTerms factors = term_factors(gains, total_weight, 1);
  return {sums.box * factors.box, sums.classes * factors.classes,
          sums.distribution * factors.distribution};
}

}  // namespace rankfold::math
