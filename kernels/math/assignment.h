// Task-aligned assignment: which truth each anchor of a picture learns from, and with what weight.
//
//  1. A truth's candidates are the anchors inside it. Each has an overlap o = max(0, CIoU) and an
//     alignment t = sqrt(score of the truth's class) * o^6.
//  2. A truth claims its `kClaimsPerTruth` candidates of largest t > 0; on a tie, the first
//  anchors.
//  3. An anchor with several claims goes to the truth of largest o there, whether or not that one
//     claimed it; on a tie, to the first.
//  4. The weight is t * (largest o) / (largest t + 1e-9), over the anchors that the truth ends
//  with.
//
// Every candidate leaves its overlap at its anchor, which keeps the largest. Step 3 therefore needs
// no table of truths by anchors.
#pragma once

#include "kernels/math/detection_loss.h"
#include "kernels/math/rank.h"
#include "kernels/scratch.h"

namespace rankfold::math {

inline constexpr int kClaimsPerTruth = 10;

/// Owners of an anchor that are not a truth's index.
inline constexpr int kUnclaimed = -1;
inline constexpr int kContested = -2;

/// Neither member is ever negative or NaN.
template <class T>
struct Fit {
  T overlap;
  T alignment;
};

template <class T>
RANKFOLD_INLINE Fit<T> fit_of(const Edges<T>& predicted, T class_logit, const Edges<T>& truth) {
  // Less than this counts as 0, so that it does not matter who flushes subnormal numbers. The
  // weight that is lost is below 1e-21.
  constexpr float kLeastAlignment = 1e-30F;
  const T zero(0.0F);
  const T iou = complete_iou(predicted, truth).value;
  const T overlap = select(iou > zero, iou, zero);
  const T cube = overlap * overlap * overlap;
  const T alignment = sqrt(sigmoid(class_logit)) * cube * cube;
  return {overlap, select(alignment > T(kLeastAlignment), alignment, zero)};
}

/// A rectangle of cells of one level.
struct CellWindow {
  int column = 0;
  int row = 0;
  int columns = 0;
  int rows = 0;

  RANKFOLD_INLINE int size() const { return columns * rows; }
};

/// The box whose inside holds a truth's candidates. A side shorter than the second stride grows to
/// that, so that a small truth cannot fall between the anchors.
RANKFOLD_INLINE Edges<float> catchment_of(const DetectionHead& head, const Label& truth) {
  Edges<float> box = edges_of(truth.box);
  const bool is_present = box.at[0] + box.at[1] + box.at[2] + box.at[3] > 0 &&
                          truth.class_id >= 0 && truth.class_id < class_count(head);
  if (!is_present) return {};
  const auto least = static_cast<float>(head.items[head.size > 1 ? 1 : 0].stride);
  for (int axis = 0; axis < 2; ++axis) {
    if (box.at[axis + 2] - box.at[axis] >= least) continue;
    const float centre = 0.5F * (box.at[axis] + box.at[axis + 2]);
    box.at[axis] = centre - 0.5F * least;
    box.at[axis + 2] = centre + 0.5F * least;
  }
  return box;
}

/// A whole number of cells as an index from 0 to `cells`, even if it is infinite or NaN.
RANKFOLD_INLINE int clamped_cell(float cell, int cells) {
  return static_cast<int>(clamp(cell, 0.0F, static_cast<float>(cells)));
}

/// The cells whose centres lie strictly inside `box`.
RANKFOLD_INLINE CellWindow cells_inside(const HeadLevel& level, const Edges<float>& box) {
  const Shape& shape = level.box_logits.shape;
  const Edges<float> cells = seen_from({0.5F, 0.5F, static_cast<float>(level.stride)}, box);
  const int column = clamped_cell(floor(cells.at[0]) + 1, shape.w);
  const int row = clamped_cell(floor(cells.at[1]) + 1, shape.h);
  const int column_end = clamped_cell(std::ceil(cells.at[2]), shape.w);
  const int row_end = clamped_cell(std::ceil(cells.at[3]), shape.h);
  if (column_end <= column || row_end <= row) return {};
  return {column, row, column_end - column, row_end - row};
}

/// What an anchor is to learn. Without a truth, the weight is 0 and no class matches.
struct Target {
  Label truth{.class_id = -1};
  float weight = 0;
};

/// The working arrays of the assignment, for a batch or, through `of`, for one of its pictures.
struct Assignment {
  int anchors = 0;
  Ragged<Label> truths;

  // For each anchor.
  Edges<float>* predicted = nullptr;
  /// The best rank of (overlap, truth) among the truths that have it as a candidate.
  Rank* closest = nullptr;
  int* owner = nullptr;
  /// With its owner, once that is settled.
  float* alignment = nullptr;

  /// For each truth, the largest overlap and alignment among the anchors that it owns.
  Fit<float>* peak = nullptr;

  static Assignment carve(const DetectionLoss& op, ScratchCarver& scratch) {
    const int anchors = anchor_count(op.head);
    const int64_t images = image_count(op.head);
    return {.anchors = anchors,
            .truths = op.truths,
            .predicted = scratch.take<Edges<float>>(images * anchors),
            .closest = scratch.take<Rank>(images * anchors),
            .owner = scratch.take<int>(images * anchors),
            .alignment = scratch.take<float>(images * anchors),
            .peak = scratch.take<Fit<float>>(images * op.truths.capacity)};
  }

  RANKFOLD_INLINE Assignment of(int image) const {
    const int64_t first = int64_t{image} * anchors;
    return {.anchors = anchors,
            .truths = {truths.of(image), truths.counts + image, truths.capacity},
            .predicted = predicted + first,
            .closest = closest + first,
            .owner = owner + first,
            .alignment = alignment + first,
            .peak = peak + int64_t{image} * truths.capacity};
  }

  // The rest is for one picture.

  RANKFOLD_INLINE void reset(int anchor) const {
    closest[anchor] = kNoRank;
    owner[anchor] = kUnclaimed;
  }

  template <class T>
  RANKFOLD_INLINE Fit<float> fit(const DetectionHead& head, const Anchor& anchor,
                                 const Label& truth) const {
    const T logit = channels_at<T>(head.items[anchor.level].class_logits, anchor)[truth.class_id];
    return fit_of(predicted[anchor.index], static_cast<float>(logit), edges_of(truth.box));
  }

  /// Decides the owner of a claimed anchor. The caller raises that truth's peak to the result.
  template <class T>
  RANKFOLD_INLINE Fit<float> settle(const DetectionHead& head, const Anchor& anchor) const {
    int& truth = owner[anchor.index];
    if (truth == kContested) truth = index_of(closest[anchor.index]);
    const Fit<float> settled = fit<T>(head, anchor, truths.items[truth]);
    alignment[anchor.index] = settled.alignment;
    return settled;
  }

  /// Valid once every anchor is settled.
  RANKFOLD_INLINE Target target(int anchor) const {
    const int truth = owner[anchor];
    if (truth == kUnclaimed) return {};
    const Fit<float> best = peak[truth];
    return {truths.items[truth], alignment[anchor] / (best.alignment + 1e-9F) * best.overlap};
  }

  RANKFOLD_INLINE BoxTarget<float> box_target(const DetectionHead& head,
                                              const Anchor& anchor) const {
    const AnchorPoint point = point_of(head, anchor);
    const auto [truth, weight] = target(anchor.index);
    return {seen_from(point, predicted[anchor.index]), seen_from(point, edges_of(truth.box)),
            weight};
  }

  /// Whether an anchor's box terms can be other than 0. A box that is not finite counts even with a
  /// weight of 0, so that it shows in the loss.
  RANKFOLD_INLINE bool has_box_loss(int anchor) const {
    return owner[anchor] != kUnclaimed || std::isnan(area(predicted[anchor]));
  }
};

}  // namespace rankfold::math
