// The detection loss (kernels/math/assignment.h and detection_loss.h). Each launch needs all of the
// one before:
//
//   decode         a thread per side of an anchor    reads all box logits
//   claim_anchors  a warp, or a block, per truth     work follows the boxes' areas
//   settle         a thread per anchor               owners, and each truth's peak
//   add_weights    a thread per anchor               the batch's total weight
//   add_terms      a block per run of anchors        writes all gradients
//   conclude       one block
//
// Memory traffic in `decode` and `add_terms` limits the speed. All atomics are on integers, and
// leave the same result in any order.
#include "kernels/cuda/head_logits.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/detection_loss.h"
#include "kernels/math/assignment.h"

namespace rankfold {
namespace cuda {
namespace {

using math::Assignment;
using math::kClaimsPerTruth;
using math::kNoRank;
using math::kSides;
using math::Rank;

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;
/// The anchors of a block that has a thread for each side.
constexpr int kRunLength = kThreads / kSides;
/// A truth with more candidates gets a whole block: a warp would wait for memory 263 times in a row
/// for one that fills a picture of 640 pixels.
constexpr int kMostWarpCandidates = 8 * kWarpSize;
/// Weights are at most 1 and their total counts only above 1, so they are summed in fixed point.
constexpr float kWeightUnit = 0x1p-28F;

struct Workspace {
  Assignment assignment;
  unsigned long long* weight_units;
  DetectionLossTerms* run_sums;

  __device__ float total_weight() const { return static_cast<float>(*weight_units) * kWeightUnit; }
};

Workspace carve(const DetectionLoss& op, ScratchCarver& scratch) {
  const int runs = image_count(op.head) * run_count(op.head, kRunLength);
  return {Assignment::carve(op, scratch), scratch.take<unsigned long long>(1),
          scratch.take<DetectionLossTerms>(runs)};
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    decode(const __grid_constant__ DetectionHead head, const Workspace work) {
  if (blockIdx.x + blockIdx.y + threadIdx.x == 0) *work.weight_units = 0;
  const AnchorRun run = find_run(head, blockIdx.y, blockIdx.x, kRunLength);
  const int offset = threadIdx.x / kSides;
  const int side = threadIdx.x % kSides;
  if (offset >= run.size) return;
  const Anchor anchor = run.first.after(offset);
  const Assignment picture = work.assignment.of(anchor.image);
  picture.predicted[anchor.index].at[side] = decode_edge<T>(head, anchor, side);
  if (side == 0) picture.reset(anchor.index);
}

/// A truth's candidates on all levels in one sequence, so that a small truth takes a single turn of
/// a warp.
class Candidates {
 public:
  __device__ Candidates(const DetectionHead& head, const Label& truth) {
    const math::Edges<float> catchment = math::catchment_of(head, truth);
#pragma unroll
    for (int level = 0; level < DetectionHead::kCapacity; ++level) {
      if (level < head.size) windows_[level] = math::cells_inside(head.items[level], catchment);
      size_ += windows_[level].size();
    }
  }

  __device__ int size() const { return size_; }

  __device__ Anchor at(const DetectionHead& head, int image, int position) const {
    Anchor level_start{.image = image};
    math::CellWindow window = windows_[0];
#pragma unroll
    for (int level = 1; level < DetectionHead::kCapacity; ++level) {
      if (position < window.size()) break;
      position -= window.size();
      window = windows_[level];
      level_start.level = level;
      level_start.index += cell_count(head.items[level - 1]);
    }
    const int width = head.items[level_start.level].box_logits.shape.w;
    return level_start.after((window.row + position / window.columns) * width + window.column +
                             position % window.columns);
  }

 private:
  math::CellWindow windows_[DetectionHead::kCapacity];
  int size_ = 0;
};

/// The best ranks that a warp has seen: lane i holds the i-th. All lanes call each method.
class Shortlist {
 public:
  __device__ void offer(Rank own) {
    for (;;) {
      const Rank last = __shfl_sync(kAllLanes, held_, kClaimsPerTruth - 1);
      const unsigned better = __ballot_sync(kAllLanes, own > last);
      if (better == 0) return;
      const int source = __ffs(better) - 1;
      const Rank added = __shfl_sync(kAllLanes, own, source);
      const Rank ahead = __shfl_up_sync(kAllLanes, held_, 1);
      if (added > held_) held_ = lane_ == 0 ? added : min(added, ahead);
      if (lane_ == source) own = kNoRank;
    }
  }

  /// Offers the candidates from `first` on, a warp's worth in every `step`.
  template <class T>
  __device__ void judge(const DetectionHead& head, const Assignment& picture, int truth,
                        const Candidates& candidates, int first, int step) {
    const Label label = picture.truths.items[truth];
    for (; first < candidates.size(); first += step) {
      Rank rank = kNoRank;
      if (first + lane_ < candidates.size()) {
        const Anchor anchor = candidates.at(head, blockIdx.y, first + lane_);
        const auto [overlap, alignment] = picture.fit<T>(head, anchor, label);
        if (overlap > 0) atomicMax(picture.closest + anchor.index, math::rank_of(overlap, truth));
        if (alignment > 0) rank = math::rank_of(alignment, anchor.index);
      }
      offer(rank);
    }
  }

  __device__ void copy_to(Rank* ranks) const {
    if (lane_ < kClaimsPerTruth) ranks[lane_] = held_;
  }

  __device__ void claim(const Assignment& picture, int truth) const {
    if (lane_ == 0) picture.peak[truth] = {};
    if (lane_ >= kClaimsPerTruth || held_ == kNoRank) return;
    int* owner = picture.owner + math::index_of(held_);
    if (atomicCAS(owner, math::kUnclaimed, truth) != math::kUnclaimed) {
      atomicExch(owner, math::kContested);
    }
  }

 private:
  int lane_ = threadIdx.x % kWarpSize;
  Rank held_ = kNoRank;
};

template <class T>
__device__ void claim_with_block(const DetectionHead& head, const Assignment& picture, int truth) {
  constexpr int kFinalists = kWarps * kClaimsPerTruth;
  __shared__ Rank finalists[kFinalists];
  const int warp = threadIdx.x / kWarpSize;
  Shortlist shortlist;
  shortlist.judge<T>(head, picture, truth, Candidates(head, picture.truths.items[truth]),
                     warp * kWarpSize, kThreads);
  __syncthreads();  // the first warp may still be reading the finalists of the truth before
  shortlist.copy_to(finalists + warp * kClaimsPerTruth);
  __syncthreads();  // all finalists are written
  if (warp > 0) return;
  for (int first = kClaimsPerTruth; first < kFinalists; first += kWarpSize) {
    shortlist.offer(first + threadIdx.x < kFinalists ? finalists[first + threadIdx.x] : kNoRank);
  }
  shortlist.claim(picture, truth);
}

/// Truths are dealt to the blocks of a picture in turn, which spreads the large ones.
template <class T>
__global__ void __launch_bounds__(kThreads)
    claim_anchors(const __grid_constant__ DetectionHead head, const Assignment assignment) {
  __shared__ bool is_large[kWarps];
  const Assignment picture = assignment.of(blockIdx.y);
  const int truths = *picture.truths.counts;
  const int warp = threadIdx.x / kWarpSize;
  for (int first = blockIdx.x; first < truths; first += kWarps * gridDim.x) {
    const int truth = first + warp * gridDim.x;
    bool needs_block = false;
    if (truth < truths) {
      const Candidates candidates(head, picture.truths.items[truth]);
      needs_block = candidates.size() > kMostWarpCandidates;
      if (!needs_block) {
        Shortlist shortlist;
        shortlist.judge<T>(head, picture, truth, candidates, 0, kWarpSize);
        shortlist.claim(picture, truth);
      }
    }
    // As a barrier, this also lets every warp finish with the flags of the turn before.
    if (!__syncthreads_or(needs_block)) continue;
    if (threadIdx.x % kWarpSize == 0) is_large[warp] = needs_block;
    __syncthreads();  // all flags are written
#pragma unroll 1
    for (int other = 0; other < kWarps; ++other) {
      if (is_large[other]) claim_with_block<T>(head, picture, first + other * gridDim.x);
    }
  }
}

/// The bits of floats that are not negative rise with their values.
__device__ void raise_to(float* largest, float value) {
  atomicMax(reinterpret_cast<int*>(largest), __float_as_int(value));
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    settle(const __grid_constant__ DetectionHead head, const Assignment assignment) {
  const Assignment picture = assignment.of(blockIdx.y);
  const int anchor = blockIdx.x * kThreads + threadIdx.x;
  if (anchor >= picture.anchors || picture.owner[anchor] == math::kUnclaimed) return;
  const math::Fit<float> fit = picture.settle<T>(head, find_anchor(head, blockIdx.y, anchor));
  math::Fit<float>& peak = picture.peak[picture.owner[anchor]];
  raise_to(&peak.overlap, fit.overlap);
  raise_to(&peak.alignment, fit.alignment);
}

__global__ void __launch_bounds__(kThreads) add_weights(const Workspace work) {
  const Assignment picture = work.assignment.of(blockIdx.y);
  const int anchor = blockIdx.x * kThreads + threadIdx.x;
  const float sum = block_sum(anchor < picture.anchors ? picture.target(anchor).weight : 0.0F);
  if (threadIdx.x == 0 && sum > 0) atomicAdd(work.weight_units, __float2ull_rn(sum / kWeightUnit));
}

/// Neighbouring threads write neighbouring packets, which the threads of sides would not.
template <class T>
__device__ void clear_box_gradient(const View& gradient, const AnchorRun& run) {
  with_widest_lanes<T>(gradient, {}, [&]<class L>(L) {
    constexpr int kPackets = math::kBoxChannels / L::kSize;
    const L lanes{static_cast<int>(threadIdx.x % kPackets) * L::kSize, L::kSize};
    for (int offset = threadIdx.x / kPackets; offset < run.size; offset += kThreads / kPackets) {
      lanes.store(typename L::Packed{}, gradient, pixel_of(gradient, run.first) + offset);
    }
  });
}

/// Returns this thread's share of the term.
template <class T>
__device__ float add_class_terms(const DetectionLoss& op, const AnchorRun& run,
                                 const Assignment& picture, float factor) {
  const View& logits = op.head.items[run.first.level].class_logits;
  const View& gradient = op.gradients.items[run.first.level].class_logits;
  float sum = 0;
  with_widest_lanes<T>(logits, gradient, [&]<class L>(L) {
    const int packets = ceil_div(logits.shape.c, L::kSize);
    for (int item = threadIdx.x; item < run.size * packets; item += kThreads) {
      const Anchor anchor = run.first.after(item / packets);
      const L lanes = L::of(item % packets, logits.shape.c);
      auto values = lanes.read(logits, pixel_of(logits, anchor));
      const math::Target target = picture.target(anchor.index);
#pragma unroll
      for (int lane = 0; lane < L::kSize; ++lane) {
        const bool is_true = lanes.first + lane == target.truth.class_id;
        const auto loss = math::binary_cross_entropy(values[lane], is_true ? target.weight : 0.0F);
        if (lane < lanes.count) sum += loss.value;
        values[lane] = loss.slope * factor;
      }
      if (gradient) lanes.write(values, gradient, pixel_of(logits, anchor));
    }
  });
  return sum;
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    add_terms(const __grid_constant__ DetectionLoss op, const Workspace work) {
  const AnchorRun run = find_run(op.head, blockIdx.y, blockIdx.x, kRunLength);
  const Assignment picture = work.assignment.of(blockIdx.y);
  const View& box_gradient = op.gradients.items[run.first.level].box_logits;
  if (box_gradient) clear_box_gradient<T>(box_gradient, run);

  const DetectionLossTerms factors = math::term_factors(op.gains, work.total_weight(), gridDim.y);
  DetectionLossTerms sums;
  // The barriers in this sum also put the zeros before the gradients that overwrite a few of them.
  sums.classes = block_sum(add_class_terms<T>(op, run, picture, factors.classes));

  const int offset = threadIdx.x / kSides;
  const int side = threadIdx.x % kSides;
  const Anchor anchor = run.first.after(offset);
  const bool has_box_loss = offset < run.size && picture.has_box_loss(anchor.index);
  if (has_box_loss) {
    const auto logits = read_bins<T>(op.head.items[anchor.level].box_logits, anchor, side);
    const math::BoxTarget<float> target = picture.box_target(op.head, anchor);
    const auto iou = math::complete_iou(target.predicted, target.truth);
    const math::SideLoss<float> loss = math::side_loss(logits, side, target, iou, factors);
    if (box_gradient) write_bins<T>(loss.gradient, box_gradient, anchor, side);
    sums.box = loss.box;
    sums.distribution = loss.distribution;
  }
  if (__syncthreads_or(has_box_loss)) {
    sums.box = block_sum(sums.box);
    sums.distribution = block_sum(sums.distribution);
  }
  if (threadIdx.x == 0) work.run_sums[blockIdx.y * gridDim.x + blockIdx.x] = sums;
}

__global__ void conclude(const __grid_constant__ DetectionLoss op, const Workspace work, int runs) {
  DetectionLossTerms own;
#pragma unroll 4
  for (int run = threadIdx.x; run < runs; run += blockDim.x) {
    own.box += work.run_sums[run].box;
    own.classes += work.run_sums[run].classes;
    own.distribution += work.run_sums[run].distribution;
  }
  const DetectionLossTerms sums{block_sum(own.box), block_sum(own.classes),
                                block_sum(own.distribution)};
  if (threadIdx.x == 0) *op.loss = math::conclude_loss(sums, op.gains, work.total_weight());
}

template <class T>
void compute_loss(const DetectionLoss& op, Cuda on) {
  // Twice what a multiprocessor holds, which evens out pictures with many and with few truths.
  constexpr int kClaimBlocksPerMultiprocessor = 8;
  // The largest block, as that launch is pure latency.
  constexpr int kConcludingThreads = 1024;
  ScratchCarver scratch(op.scratch);
  const Workspace work = carve(op, scratch);
  const int images = image_count(op.head);
  const int runs = run_count(op.head, kRunLength);
  const auto for_each_picture = [&](int blocks) { return Grid{dim3(blocks, images), kThreads}; };
  const Grid by_run = for_each_picture(runs);
  const Grid by_anchor = for_each_picture(ceil_div(work.assignment.anchors, kThreads));
  const Grid by_truth =
      for_each_picture(ceil_div(kClaimBlocksPerMultiprocessor * on.multiprocessors, images));

  launch(decode<T>, by_run, on, op.head, work);
  launch(claim_anchors<T>, by_truth, on, op.head, work.assignment);
  launch(settle<T>, by_anchor, on, op.head, work.assignment);
  launch(add_weights, by_anchor, on, work);
  launch(add_terms<T>, by_run, on, op, work);
  launch(conclude, {.blocks = 1, .threads = kConcludingThreads}, on, op, work, images * runs);
}

}  // namespace
}  // namespace cuda

size_t scratch_bytes(const DetectionLoss& op, Cuda /*on*/) {
  ScratchCarver scratch;
  cuda::carve(op, scratch);
  return scratch.bytes();
}

void run(const DetectionLoss& op, Cuda on) {
  with_element_type(dtype_of(op.head), [&]<class T>(T) { cuda::compute_loss<T>(op, on); });
}

}  // namespace rankfold
