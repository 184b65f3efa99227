// Decoding and greedy non-maximum suppression.
//
// `find_candidates`, with a thread for each anchor, lists the candidates in no order. `suppress`,
// with a block for each picture, then repeats until the picture is full: select the next best
// candidates by radix, at most one for each thread; sort and decode them; and let the warps take
// turns at keeping their survivors. Few pictures need more than a few rounds, so most candidates
// are never sorted or decoded. The chain of dependent steps in one block limits the speed.
#include <cub/block/block_scan.cuh>

#include "kernels/cuda/head_logits.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/math/nms.h"
#include "kernels/nms.h"
#include "kernels/scratch.h"

namespace rankfold {
namespace cuda {
namespace {

using math::kNoRank;
using math::kSides;
using math::Rank;

/// Small, so that the anchors of one picture spread over many multiprocessors.
constexpr int kFindingThreads = 128;

/// The largest block: a thread holds one candidate of a round, and counts one value of a digit.
constexpr int kDigitBits = 10;
constexpr int kThreads = 1 << kDigitBits;
static_assert(math::kRankBits % kDigitBits == 0);

constexpr Rank kAboveAllRanks = Rank{1} << math::kRankBits;

struct Workspace {
  Ragged<Rank> candidates;
  /// Room for a superset of the best `max_candidates`, which spares each round the longest lists.
  /// It has no counts.
  Ragged<Rank> shortlists;
};

Workspace carve(const DecodeAndSuppress& op, ScratchCarver& scratch) {
  const int64_t images = image_count(op.head);
  const int possible = anchor_count(op.head) * (op.options.every_class ? class_count(op.head) : 1);
  // With this much slack, the selection seldom needs more than two digits.
  const int64_t slack = op.options.max_candidates / 2;
  const int shortlist = std::min<int64_t>(op.options.max_candidates + slack, possible);
  return {{scratch.take<Rank>(images * possible), scratch.take<int>(images), possible},
          {scratch.take<Rank>(images * shortlist), nullptr, shortlist}};
}

__device__ int count_lanes_below(unsigned lanes) {
  return __popc(lanes & ((1U << threadIdx.x % kWarpSize) - 1));
}

__global__ void clear_counts(int* counts, int images) {
  for (int image = threadIdx.x; image < images; image += blockDim.x) counts[image] = 0;
}

/// Calls `visit` equally often in every thread, with a candidate of the anchor or with `kNoRank`.
template <class T, class Visit>
__device__ __forceinline__ void visit_classes(const DecodeAndSuppress& op, const Anchor& anchor,
                                              float hopeless_logit, Visit visit) {
  const View& logits = op.head.items[anchor.level].class_logits;
  with_widest_lanes<T>(logits, {}, [&]<class L>(L) {
#pragma unroll 2
    for (int packet = 0; packet < ceil_div(logits.shape.c, L::kSize); ++packet) {
      const L lanes = L::of(packet, logits.shape.c);
      const auto values = lanes.read(logits, pixel_of(logits, anchor));
#pragma unroll
      for (int lane = 0; lane < L::kSize; ++lane) {
        const bool has_hope = lane < lanes.count && values[lane] > hopeless_logit;
        visit(has_hope ? math::candidate_of(math::sigmoid(values[lane]), anchor.index,
                                            lanes.first + lane, op)
                       : kNoRank);
      }
    }
  });
}

/// A warp counts its candidates first, so that it reserves their room with one atomic.
template <class T>
__global__ void __launch_bounds__(kFindingThreads)
    find_candidates(const __grid_constant__ DecodeAndSuppress op, const Ragged<Rank> candidates,
                    float hopeless_logit) {
  const AnchorRun run = find_run(op.head, blockIdx.y, blockIdx.x, kFindingThreads);
  // Threads past the end stay for the votes, and find nothing.
  const bool is_past_end = threadIdx.x >= run.size;
  const Anchor anchor = run.first.after(is_past_end ? 0 : threadIdx.x);
  if (is_past_end) hopeless_logit = INFINITY;

  Rank best = kNoRank;
  int found = 0;
  visit_classes<T>(op, anchor, hopeless_logit, [&](Rank candidate) {
    best = max(best, candidate);
    found += candidate != kNoRank;
  });
  found = __reduce_add_sync(kAllLanes, op.options.every_class ? found : min(found, 1));
  if (found == 0) return;

  int start = 0;
  if (threadIdx.x % kWarpSize == 0) start = atomicAdd(candidates.counts + anchor.image, found);
  Rank* next = candidates.of(anchor.image) + __shfl_sync(kAllLanes, start, 0);
  const auto append = [&](Rank candidate) {
    const unsigned lanes = __ballot_sync(kAllLanes, candidate != kNoRank);
    if (candidate != kNoRank) next[count_lanes_below(lanes)] = candidate;
    next += __popc(lanes);
  };
  if (op.options.every_class) {
    visit_classes<T>(op, anchor, hopeless_logit, append);
  } else {
    append(best);
  }
}

/// Those of `size` ranks that are below `ceiling`, of which there are `left`.
struct RankList {
  const Rank* ranks;
  int size;
  int left;
  Rank ceiling = kAboveAllRanks;

  /// The block shares out the ranks. Loading a few before using any hides their latency.
  template <class Visit>
  __device__ void visit_from(Rank floor, Rank end, Visit visit) const {
    constexpr int kInFlight = 8;
    for (int first = threadIdx.x; first < size; first += kInFlight * kThreads) {
      Rank loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        loaded[i] = first + i * kThreads < size ? ranks[first + i * kThreads] : kAboveAllRanks;
      }
#pragma unroll
      for (const Rank rank : loaded) {
        if (floor <= rank && rank < end) visit(rank);
      }
    }
  }
};

/// A rank such that from `least` to `most` of the list are at or above it. The list has more than
/// `most`. Each pass fixes a digit, and as ranks are distinct the last digit gives exactly `least`.
__device__ Rank find_floor(const RankList& list, int least, int most) {
  using Scan = cub::BlockScan<int, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage scan_storage;
  __shared__ int histogram[kThreads];
  __shared__ int chosen_digit;
  __shared__ int count_above_digit;

  const int own_digit = kThreads - 1 - threadIdx.x;
  Rank floor = 0;
  int above = 0;
  for (int shift = math::kRankBits - kDigitBits;; shift -= kDigitBits) {
    histogram[own_digit] = 0;
    __syncthreads();  // the histogram is clear
    list.visit_from(floor, min(list.ceiling, floor + (Rank{kThreads} << shift)),
                    [&](Rank rank) { atomicAdd(histogram + (rank >> shift) % kThreads, 1); });
    __syncthreads();  // the histogram is complete

    const int own = histogram[own_digit];
    int before = 0;
    Scan(scan_storage).ExclusiveSum(own, before);
    before += above;
    const bool is_chosen = before < least && least <= before + own;
    if (is_chosen) {
      chosen_digit = own_digit;
      count_above_digit = before;
    }
    const bool is_done =
        __syncthreads_or(is_chosen && before + own <= most);  // publishes the choice
    floor += static_cast<Rank>(chosen_digit) << shift;
    above = count_above_digit;
    if (is_done) return floor;
  }
}

/// Moves the best of `list` to `taken`, in no order, and returns how many: all if they are at most
/// `most`, and otherwise from `least` to `most`.
__device__ int take_best(RankList& list, int least, int most, Rank* taken) {
  __shared__ int count;
  const Rank floor = list.left > most ? find_floor(list, least, most) : kNoRank;
  __syncthreads();  // the count and the ranks of an earlier call have been read
  if (threadIdx.x == 0) count = 0;
  __syncthreads();  // the count is clear
  list.visit_from(floor, list.ceiling, [&](Rank rank) { taken[atomicAdd(&count, 1)] = rank; });
  __syncthreads();  // all are taken
  list.ceiling = floor;
  list.left -= count;
  return count;
}

/// A bitonic sort of up to `kThreads` ranks, best first. Steps within a warp need no barrier.
__device__ void sort_ranks(Rank* ranks, int count) {
  const int own_place = threadIdx.x;
  Rank own = own_place < count ? ranks[own_place] : kNoRank;
  for (int length = 2; length < 2 * count; length *= 2) {
    for (int distance = length / 2; distance > 0; distance /= 2) {
      Rank other = kNoRank;
      if (distance < kWarpSize) {
        other = __shfl_xor_sync(kAllLanes, own, distance);
      } else {
        ranks[own_place] = own;
        __syncthreads();  // all are written
        other = ranks[own_place ^ distance];
        __syncthreads();  // all are read
      }
      const bool takes_better = ((own_place & distance) == 0) == ((own_place & length) == 0);
      own = takes_better ? max(own, other) : min(own, other);
    }
  }
  ranks[own_place] = own;
  __syncthreads();  // the order is complete
}

__device__ bool suppresses(const Detection& kept, const Detection& other, float iou_threshold) {
  return math::suppresses(math::edges_of(kept.box), static_cast<float>(kept.class_id),
                          math::edges_of(other.box), static_cast<float>(other.class_id),
                          iou_threshold);
}

/// Greedy suppression among the lanes of a warp. Returns the lanes that are kept.
__device__ unsigned suppress_within_warp(const Detection& own, bool is_alive, float iou_threshold) {
  unsigned kept = 0;
  for (unsigned alive = __ballot_sync(kAllLanes, is_alive); alive != 0;) {
    const int best = __ffs(alive) - 1;
    const auto of_best = [&](auto value) { return __shfl_sync(kAllLanes, value, best); };
    const Detection leader{
        {of_best(own.box.x1), of_best(own.box.y1), of_best(own.box.x2), of_best(own.box.y2)},
        of_best(own.class_id)};
    kept |= 1U << best;
    alive &= ~kept & ~__ballot_sync(kAllLanes, suppresses(leader, own, iou_threshold));
  }
  return kept;
}

/// Goes through `count` sorted candidates, one in each thread, and returns the new number of kept.
__device__ int keep_survivors(const DecodeAndSuppress& op, const Detection& own, int count,
                              int kept) {
  Detection* detections = op.detections.of(blockIdx.x);
  bool is_alive = threadIdx.x < count;
  int compared = 0;
  for (int turn = 0; turn * kWarpSize < count && kept < op.detections.capacity; ++turn) {
    if (is_alive) {
#pragma unroll 4
      for (; compared < kept; ++compared) {
        is_alive &= !suppresses(detections[compared], own, op.options.iou);
      }
    }
    bool is_kept = false;
    if (threadIdx.x / kWarpSize == turn) {
      const unsigned lanes = suppress_within_warp(own, is_alive, op.options.iou);
      const int place = kept + count_lanes_below(lanes);
      is_kept = (lanes >> threadIdx.x % kWarpSize & 1U) != 0 && place < op.detections.capacity;
      if (is_kept) detections[place] = own;
      is_alive = false;
    }
    kept += __syncthreads_count(is_kept);  // also publishes the new detections
  }
  return kept;
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    suppress(const __grid_constant__ DecodeAndSuppress op, const Workspace work) {
  __shared__ Rank ranks[kThreads];
  __shared__ math::Edges<float> boxes[kThreads];
  const int image = blockIdx.x;
  const int found = work.candidates.counts[image];
  RankList list{work.candidates.of(image), found, found};
  int allowed = min(found, op.options.max_candidates);
  if (allowed > 0 && found > work.shortlists.capacity) {
    Rank* shortlist = work.shortlists.of(image);
    const int size =
        take_best(list, op.options.max_candidates, work.shortlists.capacity, shortlist);
    list = {shortlist, size, size};
  }

  int kept = 0;
  while (allowed > 0 && kept < op.detections.capacity) {
    const int taken = take_best(list, kThreads / 2, kThreads, ranks);
    sort_ranks(ranks, taken);
    const int count = min(taken, allowed);
    allowed -= count;

    for (int item = threadIdx.x; item < count * kSides; item += kThreads) {
      const Anchor anchor = math::anchor_of(ranks[item / kSides], op.head, image);
      boxes[item / kSides].at[item % kSides] = decode_edge<T>(op.head, anchor, item % kSides);
    }
    __syncthreads();  // all boxes are decoded
    Detection own;
    if (threadIdx.x < count)
      own = math::detection_of(ranks[threadIdx.x], boxes[threadIdx.x], op.head);
    kept = keep_survivors(op, own, count, kept);
  }
  if (threadIdx.x == 0) op.detections.counts[image] = kept;
}

template <class T>
void decode_and_suppress(const DecodeAndSuppress& op, Cuda on) {
  ScratchCarver scratch(op.scratch);
  const Workspace work = carve(op, scratch);
  const int images = image_count(op.head);
  launch(clear_counts, {.blocks = 1, .threads = kWarpSize}, on, work.candidates.counts, images);
  launch(find_candidates<T>,
         {.blocks = dim3(run_count(op.head, kFindingThreads), images), .threads = kFindingThreads},
         on, op, work.candidates, math::hopeless_logit(op.options.confidence));
  launch(suppress<T>, {.blocks = dim3(images), .threads = kThreads}, on, op, work);
}

}  // namespace
}  // namespace cuda

size_t scratch_bytes(const DecodeAndSuppress& op, Cuda /*on*/) {
  ScratchCarver scratch;
  cuda::carve(op, scratch);
  return scratch.bytes();
}

void run(const DecodeAndSuppress& op, Cuda on) {
  with_element_type(dtype_of(op.head), [&]<class T>(T) { cuda::decode_and_suppress<T>(op, on); });
}

}  // namespace rankfold
