// The detection loss (kernels/math/assignment.h and detection_loss.h) in three passes: a task
// decodes a run of anchors, then a task assigns a picture, then a task adds up a run's terms and
// writes its gradients. The exponentials of the first pass take most of the time.
#include "kernels/detection_loss.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "kernels/cpu/parallel.h"
#include "kernels/math/assignment.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/detection_loss.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/box_lanes.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

using math::Assignment;
using math::Rank;

/// Long enough that a run's assigned anchors fill vectors, and short enough that one picture of
/// 640 pixels keeps 16 threads busy.
constexpr int kRunLength = 512;

struct Workspace {
  Assignment assignment;
  float* image_weights;
  DetectionLossTerms* run_sums;
};

Workspace carve(const DetectionLoss& op, ScratchCarver& scratch) {
  const int images = image_count(op.head);
  return {Assignment::carve(op, scratch), scratch.take<float>(images),
          scratch.take<DetectionLossTerms>(images * run_count(op.head, kRunLength))};
}

template <class T>
HWY_FLATTEN void decode_run(const DetectionHead& head, const AnchorRun& run,
                            const Assignment& picture) {
  const auto anchor_at = [&](int offset) { return run.first.after(offset); };
  decode_boxes<T>(head, run.size, anchor_at, picture.predicted + run.first.index);
  for (int offset = 0; offset < run.size; ++offset) picture.reset(run.first.index + offset);
}

/// Judges one truth's candidates, a vector at a time, and keeps the best.
class Shortlist {
 public:
  Shortlist(const Assignment& picture, int truth) : picture_(picture), truth_(truth) {}

  void offer(int anchor, float class_logit) {
    anchors_[waiting_] = anchor;
    logits_[waiting_] = class_logit;
    boxes_.set(waiting_, picture_.predicted[anchor]);
    if (++waiting_ == kLanes) judge();
  }

  void claim() {
    if (waiting_ > 0) judge();
    for (const Rank rank : best_) {
      if (rank == math::kNoRank) break;
      int& owner = picture_.owner[math::index_of(rank)];
      owner = owner == math::kUnclaimed ? truth_ : math::kContested;
    }
  }

 private:
  HWY_NOINLINE HWY_FLATTEN void judge() {
    const auto fit = math::fit_of(boxes_.vectors(), load(logits_),
                                  math::edges_of<Floats>(picture_.truths.items[truth_].box));
    float overlaps[kLanes];
    float alignments[kLanes];
    store(fit.overlap, overlaps);
    store(fit.alignment, alignments);
    for (int lane = 0; lane < waiting_; ++lane) {
      Rank& closest = picture_.closest[anchors_[lane]];
      closest = std::max(closest, math::rank_of(overlaps[lane], truth_));
      Rank rank = math::rank_of(alignments[lane], anchors_[lane]);
      if (rank < best_.back() || alignments[lane] == 0) continue;
      for (Rank& held : best_) {
        const Rank worse = std::min(held, rank);
        held = std::max(held, rank);
        rank = worse;
      }
    }
    waiting_ = 0;
  }

  const Assignment& picture_;
  int truth_;
  std::array<Rank, math::kClaimsPerTruth> best_{};
  int waiting_ = 0;
  int anchors_[kLanes] = {};
  float logits_[kLanes] = {};
  EdgeLanes boxes_;
};

template <class T>
void claim_anchors(const DetectionHead& head, int image, const Assignment& picture, int truth) {
  const Label& label = picture.truths.items[truth];
  const math::Edges<float> catchment = math::catchment_of(head, label);
  Shortlist shortlist(picture, truth);
  int level_start = 0;
  for (const HeadLevel& level : head) {
    const View& logits = level.class_logits;
    const math::CellWindow window = math::cells_inside(level, catchment);
    for (int row = window.row; row < window.row + window.rows; ++row) {
      for (int column = window.column; column < window.column + window.columns; ++column) {
        shortlist.offer(level_start + row * logits.shape.w + column,
                        static_cast<float>(logits.pixel<T>(image, row, column)[label.class_id]));
      }
    }
    level_start += cell_count(level);
  }
  shortlist.claim();
}

/// Returns the sum of the picture's weights.
template <class T>
float assign(const DetectionHead& head, int image, const Assignment& picture) {
  for (int truth = 0; truth < *picture.truths.counts; ++truth) {
    picture.peak[truth] = {};
    claim_anchors<T>(head, image, picture, truth);
  }
  for (int anchor = 0; anchor < picture.anchors; ++anchor) {
    if (picture.owner[anchor] == math::kUnclaimed) continue;
    const math::Fit<float> fit = picture.settle<T>(head, find_anchor(head, image, anchor));
    math::Fit<float>& peak = picture.peak[picture.owner[anchor]];
    peak = {std::max(peak.overlap, fit.overlap), std::max(peak.alignment, fit.alignment)};
  }
  double total = 0;
  for (int anchor = 0; anchor < picture.anchors; ++anchor) total += picture.target(anchor).weight;
  return static_cast<float>(total);
}

template <class T>
HWY_FLATTEN float add_class_terms(const DetectionLoss& op, const AnchorRun& run,
                                  const Assignment& picture, float factor) {
  const View& logits = op.head.items[run.first.level].class_logits;
  const View& gradient = op.gradients.items[run.first.level].class_logits;
  const int classes = logits.shape.c;
  const Floats zero(0.0F);
  const Floats lane_ids(hn::Iota(FloatTag(), 0));
  Floats sum = zero;
  for (int offset = 0; offset < run.size; ++offset) {
    const Anchor anchor = run.first.after(offset);
    const math::Target target = picture.target(anchor.index);
    // Summing by anchor first keeps the rounding error from growing with the number of classes.
    Floats anchor_sum = zero;
    for (int first = 0; first < classes; first += kLanes) {
      const int count = classes - first;
      const Mask is_true = lane_ids == Floats(static_cast<float>(target.truth.class_id - first));
      const auto loss =
          math::binary_cross_entropy(load(channels_at<T>(logits, anchor) + first, count),
                                     select(is_true, Floats(target.weight), zero));
      anchor_sum += select(lane_ids < Floats(static_cast<float>(count)), loss.value, zero);
      if (gradient) {
        store(loss.slope * Floats(factor), channels_at<T>(gradient, anchor) + first, count);
      }
    }
    sum += anchor_sum;
  }
  return sum_of_lanes(sum);
}

/// For up to `kLanes` anchors of one level.
template <class T>
HWY_FLATTEN void add_box_terms(const DetectionLoss& op, std::span<const Anchor> anchors,
                               const Assignment& picture, DetectionLossTerms factors,
                               DetectionLossTerms& sums) {
  const int level = anchors.front().level;
  const int lanes = static_cast<int>(anchors.size());
  BinLanes bins;
  EdgeLanes predicted;
  EdgeLanes truths;
  float weights[kLanes] = {};
  for (int lane = 0; lane < lanes; ++lane) {
    const math::BoxTarget<float> target = picture.box_target(op.head, anchors[lane]);
    predicted.set(lane, target.predicted);
    truths.set(lane, target.truth);
    weights[lane] = target.weight;
    bins.read(lane, channels_at<T>(op.head.items[level].box_logits, anchors[lane]));
  }

  const math::BoxTarget<Floats> target{predicted.vectors(), truths.vectors(), load(weights)};
  const auto iou = math::complete_iou(target.predicted, target.truth);
  const Mask is_used = Floats(hn::Iota(FloatTag(), 0)) < Floats(static_cast<float>(lanes));
  for (int side = 0; side < math::kSides; ++side) {
    const auto loss = math::side_loss(bins.bins(side), side, target, iou, factors);
    sums.box += sum_of_lanes(select(is_used, loss.box, Floats(0.0F)));
    sums.distribution += sum_of_lanes(select(is_used, loss.distribution, Floats(0.0F)));
    bins.set_bins(side, loss.gradient);
  }

  const View& gradient = op.gradients.items[level].box_logits;
  if (!gradient) return;
  for (int lane = 0; lane < lanes; ++lane)
    bins.write(lane, channels_at<T>(gradient, anchors[lane]));
}

template <class T>
DetectionLossTerms add_terms(const DetectionLoss& op, const AnchorRun& run,
                             const Assignment& picture, DetectionLossTerms factors) {
  DetectionLossTerms sums{.classes = add_class_terms<T>(op, run, picture, factors.classes)};
  const View& gradient = op.gradients.items[run.first.level].box_logits;
  Anchor waiting[kLanes];
  size_t count = 0;
  for (int offset = 0; offset < run.size; ++offset) {
    const Anchor anchor = run.first.after(offset);
    if (picture.has_box_loss(anchor.index)) {
      waiting[count++] = anchor;
    } else if (gradient) {
      T* channels = channels_at<T>(gradient, anchor);
      for (int first = 0; first < math::kBoxChannels; first += kLanes) {
        store(Floats(0.0F), channels + first);
      }
    }
    if (count == kLanes || (count > 0 && offset + 1 == run.size)) {
      add_box_terms<T>(op, {waiting, count}, picture, factors, sums);
      count = 0;
    }
  }
  return sums;
}

DetectionLossTerms total_of(std::span<const DetectionLossTerms> parts) {
  const auto total = [&](float DetectionLossTerms::* term) {
    double sum = 0;
    for (const DetectionLossTerms& part : parts) sum += part.*term;
    return static_cast<float>(sum);
  };
  return {total(&DetectionLossTerms::box), total(&DetectionLossTerms::classes),
          total(&DetectionLossTerms::distribution)};
}

template <class T>
void compute_loss_of(const DetectionLoss& op, Cpu on) {
  ScratchCarver scratch(op.scratch);
  const Workspace work = carve(op, scratch);
  const int images = image_count(op.head);
  const int runs = run_count(op.head, kRunLength);
  const auto run_of = [&](int task) {
    return find_run(op.head, task / runs, task % runs, kRunLength);
  };

  parallel_for(on, images * runs, [&](int task, int /*thread*/) {
    decode_run<T>(op.head, run_of(task), work.assignment.of(task / runs));
  });
  parallel_for(on, images, [&](int image, int /*thread*/) {
    work.image_weights[image] = assign<T>(op.head, image, work.assignment.of(image));
  });
  const float weight = std::accumulate(work.image_weights, work.image_weights + images, 0.0F);
  const DetectionLossTerms factors = math::term_factors(op.gains, weight, images);
  parallel_for(on, images * runs, [&](int task, int /*thread*/) {
    work.run_sums[task] = add_terms<T>(op, run_of(task), work.assignment.of(task / runs), factors);
  });
  *op.loss = math::conclude_loss(total_of({work.run_sums, work.run_sums + images * runs}), op.gains,
                                 weight);
}

void compute_loss(const DetectionLoss& op, Cpu on) {
  with_element_type(dtype_of(op.head), [&]<class T>(T) { compute_loss_of<T>(op, on); });
}

}  // namespace
}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold {

size_t scratch_bytes(const DetectionLoss& op, Cpu /*on*/) {
  ScratchCarver scratch;
  cpu::HWY_NAMESPACE::carve(op, scratch);
  return scratch.bytes();
}

RANKFOLD_RUN_ON_BEST_TARGET(DetectionLoss, compute_loss)

}  // namespace rankfold
#endif
