// Decoding and greedy non-maximum suppression, with a task for each picture. Candidates are sorted
// and decoded only as far as they are needed, so scanning the class logits takes most of the time.
#include "kernels/nms.h"

#include <algorithm>
#include <functional>
#include <span>

#include "kernels/cpu/parallel.h"
#include "kernels/math/nms.h"
#include "kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/nms.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/box_lanes.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

using math::Rank;

/// The lanes of the widest vector, so that the scratch suits every instruction set.
constexpr int kMostLanes = 16;
/// Four edges and a class.
constexpr int kKeptRows = math::kSides + 1;

/// The sizes are those for one picture.
struct Workspace {
  int64_t pool_size = 0;
  int kept_columns = 0;
  Rank* pools = nullptr;
  float* kept = nullptr;
};

Workspace carve(const DecodeAndSuppress& op, ScratchCarver& scratch) {
  const int64_t possible = int64_t{anchor_count(op.head)} * class_count(op.head);
  Workspace work{.pool_size = std::min(2 * int64_t{op.options.max_candidates}, possible) + 1,
                 .kept_columns = round_up(op.detections.capacity, kMostLanes)};
  work.pools = scratch.take<Rank>(image_count(op.head) * work.pool_size);
  work.kept = scratch.take<float>(image_count(op.head) * kKeptRows * work.kept_columns);
  return work;
}

/// The best `limit` candidates, in no order. Whenever its room is full it drops the others.
class CandidatePool {
 public:
  CandidatePool(std::span<Rank> room, size_t limit) : room_(room), limit_(limit) {}

  void offer(Rank candidate) {
    if (candidate <= best_dropped_) return;
    room_[size_++] = candidate;
    if (size_ == room_.size()) trim();
  }

  HWY_NOINLINE std::span<Rank> trim() {
    if (size_ > limit_) {
      std::nth_element(room_.data(), &room_[limit_], room_.data() + size_, std::greater{});
      best_dropped_ = room_[limit_];
      size_ = limit_;
    }
    return room_.first(size_);
  }

 private:
  std::span<Rank> room_;
  size_t limit_;
  size_t size_ = 0;
  Rank best_dropped_ = math::kNoRank;
};

template <class T>
HWY_FLATTEN void find_candidates(const DecodeAndSuppress& op, int image, CandidatePool& pool) {
  const int classes = class_count(op.head);
  const Floats hopeless(math::hopeless_logit(op.options.confidence));
  int anchor = 0;
  for (const HeadLevel& level : op.head) {
    const int cells = cell_count(level);
    for (int cell = 0; cell < cells; ++cell, ++anchor) {
      const T* logits = level.class_logits.pixel<T>(int64_t{image} * cells + cell);
      Rank best = math::kNoRank;
      for (int first = 0; first < classes; first += kLanes) {
        const int count = std::min(kLanes, classes - first);
        const Floats values = load(logits + first, count);
        const Mask has_hope{hn::And((values > hopeless).lanes, hn::FirstN(FloatTag(), count))};
        if (hn::AllFalse(FloatTag(), has_hope.lanes)) continue;
        using math::sigmoid;
        float scores[kLanes];
        store(select(has_hope, sigmoid(values), Floats(0.0F)), scores);
        for (int lane = 0; lane < count; ++lane) {
          const Rank candidate = math::candidate_of(scores[lane], anchor, first + lane, op);
          if (op.options.every_class) pool.offer(candidate);
          best = std::max(best, candidate);
        }
      }
      if (!op.options.every_class) pool.offer(best);
    }
  }
}

/// A picture's detections so far, with a copy in rows that vectors can read.
class KeptBoxes {
 public:
  KeptBoxes(const DecodeAndSuppress& op, const Workspace& work, int image)
      : detections_(op.detections.of(image), op.detections.capacity),
        iou_threshold_(op.options.iou),
        columns_(work.kept_columns),
        rows_(work.kept + image * kKeptRows * columns_) {
    constexpr float kNoClass = -1;
    std::fill_n(rows_, kKeptRows * columns_, kNoClass);
  }

  int size() const { return size_; }
  bool is_full() const { return size_ == std::ssize(detections_); }

  void offer(const Detection& detection) {
    const auto class_id = static_cast<float>(detection.class_id);
    if (is_full() || suppress(math::edges_of<Floats>(detection.box), Floats(class_id))) return;
    const math::Edges<float> edges = math::edges_of(detection.box);
    for (int side = 0; side < math::kSides; ++side) row(side)[size_] = edges.at[side];
    row(math::kSides)[size_] = class_id;
    detections_[size_++] = detection;
  }

 private:
  float* row(int index) const { return rows_ + index * columns_; }

  bool suppress(const math::Edges<Floats>& box, Floats class_id) const {
    for (int first = 0; first < size_; first += kLanes) {
      const math::Edges<Floats> kept{
          {load(row(0) + first), load(row(1) + first), load(row(2) + first), load(row(3) + first)}};
      const Mask hits = math::suppresses(kept, load(row(math::kSides) + first), box, class_id,
                                         Floats(iou_threshold_));
      if (!hn::AllFalse(FloatTag(), hits.lanes)) return true;
    }
    return false;
  }

  std::span<Detection> detections_;
  float iou_threshold_;
  int columns_;
  float* rows_;
  int size_ = 0;
};

template <class T>
HWY_FLATTEN void offer_in_order(const DetectionHead& head, int image,
                                std::span<const Rank> candidates, KeptBoxes& kept) {
  // A few vectors' worth, so that little is decoded in vain.
  constexpr int kDecodedAtOnce = 64;
  math::Edges<float> boxes[kDecodedAtOnce];
  while (!candidates.empty() && !kept.is_full()) {
    const int count = std::min<int>(kDecodedAtOnce, candidates.size());
    const auto anchor_at = [&](int i) { return math::anchor_of(candidates[i], head, image); };
    decode_boxes<T>(head, count, anchor_at, boxes);
    for (int i = 0; i < count; ++i) kept.offer(math::detection_of(candidates[i], boxes[i], head));
    candidates = candidates.subspan(count);
  }
}

template <class T>
void detect(const DecodeAndSuppress& op, const Workspace& work, int image) {
  CandidatePool pool(std::span(work.pools + image * work.pool_size, work.pool_size),
                     op.options.max_candidates);
  find_candidates<T>(op, image, pool);

  std::span<Rank> rest = pool.trim();
  KeptBoxes kept(op, work, image);
  // About as many as a picture needs to fill up; the doubling bounds the passes over the rest.
  size_t count = 4 * static_cast<size_t>(op.detections.capacity);
  for (; !rest.empty() && !kept.is_full(); count *= 2) {
    const std::span<Rank> next = rest.first(std::min(count, rest.size()));
    std::nth_element(rest.data(), next.data() + next.size(), rest.data() + rest.size(),
                     std::greater{});
    std::sort(next.data(), next.data() + next.size(), std::greater{});
    offer_in_order<T>(op.head, image, next, kept);
    rest = rest.subspan(next.size());
  }
  op.detections.counts[image] = kept.size();
}

void decode_and_suppress(const DecodeAndSuppress& op, Cpu on) {
  ScratchCarver scratch(op.scratch);
  const Workspace work = carve(op, scratch);
  parallel_for(on, image_count(op.head), [&](int image, int /*thread*/) {
    with_element_type(dtype_of(op.head), [&]<class T>(T) { detect<T>(op, work, image); });
  });
}

}  // namespace
}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold {

size_t scratch_bytes(const DecodeAndSuppress& op, Cpu /*on*/) {
  ScratchCarver scratch;
  cpu::HWY_NAMESPACE::carve(op, scratch);
  return scratch.bytes();
}

RANKFOLD_RUN_ON_BEST_TARGET(DecodeAndSuppress, decode_and_suppress)

}  // namespace rankfold
#endif
