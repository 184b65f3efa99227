// The body that the forward pass and the data gradient share:
//
//   result[pixel][column] = sum over taps and depth of source[pixel + tap][depth] * weight
//
// Forward, the depth runs along the weights' inputs and the columns along their outputs; the data
// gradient reads the same weight tile transposed. A warp owns `kShape` fragments of pixels by
// columns. A tap is only an offset into the staged window, so each source value is loaded and
// transformed once for all taps. Shared-memory bandwidth limits the inner loop: it loads
// rows + columns fragments for rows * columns products.
#pragma once

#include "kernels/cuda/conv_operands.cuh"

namespace rankfold::cuda {

/// The rows of results that a lane hands to an epilogue, always for the same octet of columns.
template <class T, WarpShape kShape>
struct ResultRows {
  static constexpr int kCount = kShape.fragments();
  static constexpr int kSlotStep = kFragmentSide / kShape.columns;
  Octet<T> rows[kCount];
};

/// Where in the block's tile of results a lane's rows are.
template <WarpShape kShape>
struct ResultPlace {
  static_assert(kShape.columns <= 2, "four lanes share the octets of a row");
  static constexpr int kOctets = 2 * kShape.columns;

  int warp_row;
  int warp_column;

  __device__ __forceinline__ explicit ResultPlace(const Correlation& correlation)
      : warp_row(warp_index() / correlation.warps.columns),
        warp_column(warp_index() % correlation.warps.columns) {}

  __device__ __forceinline__ int warp_slot() const {
    return warp_row * kShape.rows * kFragmentSide;
  }
  __device__ __forceinline__ int slot() const {
    return warp_slot() + lane_index() / 4 + lane_index() % 4 / kOctets * 8;
  }
  __device__ __forceinline__ int octet() const {
    return warp_column * kOctets + lane_index() % kOctets;
  }
};

/// Word j of lane i changes places with word i of lane j, within each four lanes.
__device__ __forceinline__ void transpose_quads(uint32_t (&words)[4]) {
#pragma unroll
  for (int distance = 1; distance <= 2; distance *= 2) {
    const bool is_upper = (lane_index() & distance) != 0;
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      uint32_t& low = words[pair * (3 - distance)];
      uint32_t& high = words[pair * (3 - distance) + distance];
      const uint32_t received = __shfl_xor_sync(kAllLanes, is_upper ? low : high, distance);
      low = is_upper ? received : low;
      high = is_upper ? high : received;
    }
  }
}

template <class F, WarpShape kShape, bool kTransposes>
class Correlator {
 public:
  using T = typename F::Element;
  using Sums = Fragment[kShape.rows][kShape.columns];

  __device__ __forceinline__ Correlator(const Block& block, const View& weights)
      : block_(block), weights_(weights) {
    const Schedule& schedule = block.plan.schedule;
    const ResultPlace<kShape> place(correlation());
    tabulate(block, correlation().result, kTransposes ? correlation().phases.size : 1);
    // On tensor cores a lane addresses one row of a fragment; in fp32 it multiplies two.
    const int lane = lane_index();
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      const int pixel =
          place.warp_slot() + (kIsBf16<T> ? 16 * row + lane % 16 : 8 * row + lane / 4);
      const int slot = first_slot(schedule, source().window, min(pixel, schedule.tile_pixels - 1));
      row_offsets_[row] = source().offset + slot * source().slot_pitch +
                          (kIsBf16<T> ? lane / 16 * source().octet_pitch : 0);
    }
#pragma unroll
    for (int own = 0; own < kShape.columns; ++own) {
      const int column = (place.warp_column * kShape.columns + own) * kFragmentSide;
      if constexpr (!kIsBf16<T>) {
        column_offsets_[own] = weight_at(column + lane % 4 * 2, 0);
      } else if constexpr (kTransposes) {
        column_offsets_[own] = weight_at(column + lane / 16 * 8, lane % 16);
      } else {
        column_offsets_[own] = weight_at(column + lane / 16 * 8 + lane % 8, lane & 8);
      }
    }
  }

  /// Joins the first group of copies.
  __device__ __forceinline__ void fetch_kept_weights() const {
    if (tile().is_kept) fetch(0, {.end_tap = correlation().taps.size}, tile().offset);
  }

  __device__ __forceinline__ void fetch_weights_of(const Step& step) const {
    if (tile().is_kept) return;
    fetch(step.chunk * correlation().chunk, correlation().phases.items[step.round],
          step.stage + tile().offset);
  }

  /// Adds a step to `sums`, and calls `conclude(results, phase)` for each phase that it completes.
  template <class Conclude>
  __device__ __forceinline__ void compute(const Step& step, Sums& sums, Conclude conclude) const {
    const int chunks = block_.plan.schedule.chunks;
    const int end_phase = kTransposes && chunks == 1 ? correlation().phases.size : step.round + 1;
#pragma unroll 1
    for (int index = step.round; index < end_phase; ++index) {
      const Phase& phase = correlation().phases.items[kTransposes ? index : 0];
      multiply(step, phase, sums);
      if (step.chunk < chunks - 1) return;
      conclude(results_of(sums), kTransposes ? index : 0);
#pragma unroll
      for (int own = 0; own < kShape.fragments(); ++own)
        sums[own / kShape.columns][own % kShape.columns] = {};
    }
  }

 private:
  static constexpr int kLaneRows = kIsBf16<T> ? kShape.rows : 2 * kShape.rows;
  static constexpr int kTermDepth = kTermBytes / sizeof(T);
  /// Small shapes need the loads of several terms in flight.
  static constexpr int kUnrolledTerms = kIsBf16<T> && kShape.fragments() <= 4 ? 3 : 1;

  __device__ __forceinline__ const Correlation& correlation() const {
    return block_.plan.correlation;
  }
  __device__ __forceinline__ const WeightTile& tile() const {
    return block_.plan.correlation.weights;
  }
  __device__ __forceinline__ const OperandTile& source() const {
    return kTransposes ? block_.plan.gradient : block_.plan.input;
  }

  __device__ __forceinline__ int weight_at(int column, int depth) const {
    constexpr int kSize = sizeof(T);
    return kTransposes ? depth * tile().pitch + column * kSize
                       : column * tile().pitch + depth * kSize;
  }

  __device__ __forceinline__ void fetch(int first_depth, const Phase& phase, int offset) const {
    const int first_column = static_cast<int>(blockIdx.x) * correlation().columns;
    fetch_weights<F>(block_, weights_,
                     {.first_output = kTransposes ? first_depth : first_column,
                      .first_input = kTransposes ? first_column : first_depth,
                      .first_tap = phase.first_tap,
                      .end_tap = phase.end_tap},
                     offset);
  }

  __device__ __forceinline__ void multiply(const Step& step, const Phase& phase, Sums& sums) const {
    const int first_depth = step.chunk * correlation().chunk;
    const int depth = min(correlation().chunk, correlation().depth - first_depth);
    const int weights = tile().offset + (tile().is_kept ? weight_at(0, first_depth) : step.stage);
    const int first_term =
        phase.first_tap * (static_cast<unsigned>(correlation().chunk) / kTermDepth);
    const int terms =
        (phase.end_tap - phase.first_tap) * (static_cast<unsigned>(depth) / kTermDepth);
    const auto add_term = [&](int index) {
      const Term& term = correlation().terms.items[index];
      if constexpr (kIsBf16<T>) {
        multiply_on_tensor_cores(step.stage + term.source, weights + term.weight, sums);
      } else {
#pragma unroll 1
        for (int half = 0; half < 2; ++half) {
          multiply_exactly(step.stage + term.source + half * kTermBytes / 2,
                           weights + term.weight + weight_at(0, half * kTermDepth / 2), sums);
        }
      }
    };
    int index = first_term;
#pragma unroll 1
    for (; index + kUnrolledTerms <= first_term + terms; index += kUnrolledTerms) {
#pragma unroll
      for (int ahead = 0; ahead < kUnrolledTerms; ++ahead) add_term(index + ahead);
    }
#pragma unroll 1
    for (; kUnrolledTerms > 1 && index < first_term + terms; ++index) add_term(index);
  }

  __device__ __forceinline__ void multiply_on_tensor_cores(int sources, int weights,
                                                           Sums& sums) const {
    Matrices columns[kShape.columns];
#pragma unroll
    for (int column = 0; column < kShape.columns; ++column) {
      columns[column] =
          load_matrices<kTransposes>(block_.shared.address(weights) + column_offsets_[column]);
    }
#pragma unroll
    for (int row = 0; row < kShape.rows; ++row) {
      const Matrices pixels =
          load_matrices<false>(block_.shared.address(sources) + row_offsets_[row]);
#pragma unroll
      for (int column = 0; column < kShape.columns; ++column) {
        multiply_add(sums[row][column], pixels, columns[column]);
      }
    }
  }

  __device__ __forceinline__ void multiply_exactly(int sources, int weights, Sums& sums) const {
    constexpr int kDepthStep = kTermDepth / 2;
    struct alignas(16) Depths {
      float values[kDepthStep];
    };
    Depths pixels[kLaneRows];
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      pixels[row] = block_.shared.at<Depths>(sources + row_offsets_[row]);
    }
#pragma unroll
    for (int octet = 0; octet < 2 * kShape.columns; ++octet) {
      const int own_weights = weights + column_offsets_[octet / 2];
      Depths pair[2];
      if constexpr (kTransposes) {
#pragma unroll
        for (int k = 0; k < kDepthStep; ++k) {
          const auto both =
              block_.shared.at<float2>(own_weights + weight_at(octet % 2 * kOctet, k));
          pair[0].values[k] = both.x;
          pair[1].values[k] = both.y;
        }
      } else {
        pair[0] = block_.shared.at<Depths>(own_weights + weight_at(octet % 2 * kOctet, 0));
        pair[1] = block_.shared.at<Depths>(own_weights + weight_at(octet % 2 * kOctet + 1, 0));
      }
#pragma unroll
      for (int own = 0; own < 2 * kLaneRows; ++own) {
        float& sum = sums[own / 4][octet / 2].values[octet % 2][own % 4];
#pragma unroll
        for (int k = 0; k < kDepthStep; ++k) {
          sum = fmaf(pixels[own / 2].values[k], pair[own % 2].values[k], sum);
        }
      }
    }
  }

  /// Rounds the sums to `T`. Lanes trade their pairs of columns for whole octets,
  /// so that an epilogue reads and writes 16 bytes at a time.
  static __device__ __forceinline__ ResultRows<T, kShape> results_of(const Sums& sums) {
    constexpr int kOctets = 2 * kShape.columns;
    constexpr int kWordsPerPair = Octet<T>::kWords / 4;
    ResultRows<T, kShape> results;
#pragma unroll
    for (int index = 0; index < results.kCount; ++index) {
#pragma unroll
      for (int word = 0; word < kWordsPerPair; ++word) {
        uint32_t words[4];
#pragma unroll
        for (int taker = 0; taker < 4; ++taker) {
          const int eighth = (4 * index + taker) / kOctets;
          const int octet = taker % kOctets;
          const float* pair = sums[eighth / 2][octet / 2].values[octet % 2] + eighth % 2 * 2;
          words[taker] = kIsBf16<T> ? to_bf16_pair(pair[0], pair[1]) : __float_as_uint(pair[word]);
        }
        transpose_quads(words);
#pragma unroll
        for (int giver = 0; giver < 4; ++giver) {
          results.rows[index].words[giver * kWordsPerPair + word] = words[giver];
        }
      }
    }
    return results;
  }

  const Block& block_;
  const View& weights_;
  int row_offsets_[kLaneRows];
  int column_offsets_[kShape.columns];
};

}  // namespace rankfold::cuda
