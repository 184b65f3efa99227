// What becomes of a correlation's results. A lane keeps to one octet of channels for the whole
// kernel, so batch norm's sums stay in its registers and a block writes one part of them.
#pragma once

#include "kernels/cuda/conv_correlation.cuh"
#include "kernels/norm.h"

namespace rankfold::cuda {

/// A lane's share of `math::ChannelSums`.
template <WarpShape kShape>
class LaneSums {
 public:
  __device__ __forceinline__ void add(const Floats& values, const Floats& raw) {
#pragma unroll
    for (int channel = 0; channel < kOctet; ++channel) {
      sums_[0][channel] += values[channel];
      sums_[1][channel] = fmaf(values[channel], raw[channel], sums_[1][channel]);
    }
  }

  /// Every thread calls this, after the pipeline.
  __device__ __forceinline__ void store(const ConvPlan& plan, const ResultPlace<kShape>& place,
                                        const PartialSums& parts) const {
    const int columns = plan.correlation.columns;
    const int warp_rows = plan.correlation.warps.rows;
    float* by_warp = &shared_at<float>(plan.schedule.first_stage);
#pragma unroll
    for (int index = 0; index < 2 * kOctet; ++index) {
      float sum = sums_[index / kOctet][index % kOctet];
#pragma unroll
      for (int distance = place.kOctets; distance < kWarpSize; distance *= 2) {
        sum += __shfl_xor_sync(kAllLanes, sum, distance);
      }
      if (lane_index() < place.kOctets && place.warp_row < warp_rows) {
        by_warp[(2 * place.warp_row + index / kOctet) * columns + place.octet() * kOctet +
                index % kOctet] = sum;
      }
    }
    __syncthreads();  // all warps' sums are there
#pragma unroll 1
    for (int index = thread_index(); index < 2 * columns; index += thread_count()) {
      float total = 0;
#pragma unroll 1
      for (int row = 0; row < warp_rows; ++row) total += by_warp[2 * row * columns + index];
      const bool is_plain = index < columns;
      const int channel = blockIdx.x * columns + (is_plain ? index : index - columns);
      float* part = is_plain ? parts.plain(blockIdx.y) : parts.times_raw(blockIdx.y);
      if (channel < parts.channels) part[channel] = total;
    }
    __syncthreads();  // the stages are free again
  }

 private:
  Floats sums_[2] = {};
};

/// Brings what the epilogue of a tile will read of `view` as far as L2, at no cost in registers or
/// shared memory.
template <class T>
__device__ __forceinline__ void prefetch_results(const ConvPlan& plan, const Step& step,
                                                 const View& view) {
  const Correlation& correlation = plan.correlation;
  if (step.round > 0 || step.chunk > 0 || plan.prefetch_step == 0) return;
  const int first = blockIdx.x * correlation.columns;
  const int end = min(first + correlation.columns, view.shape.c);
#pragma unroll 1
  for (const Phase& phase : correlation.phases) {
    const PlacedWindow window(correlation.result, step.tile(plan.schedule), phase.offset);
#pragma unroll 1
    for (int slot = thread_index(); slot < correlation.result.pixels; slot += thread_count()) {
      const auto [pixel, exists] = window[slot];
      if (!exists) continue;
#pragma unroll 1
      for (int channel = first; channel < end; channel += plan.prefetch_step / sizeof(T)) {
        prefetch_to_l2(view.pixel<T>(pixel) + channel);
      }
    }
  }
}

/// Calls `use(pixel, values, load(pixel))` for each of a lane's rows that exists. Loads go ahead in
/// batches, as the compiler cannot move one above a store.
template <class T, WarpShape kShape, class Load, class Use>
__device__ __forceinline__ void for_each_row(const ResultRows<T, kShape>& results,
                                             const PlacedWindow& window, int first_slot, Load load,
                                             Use use) {
  constexpr int kRows = ResultRows<T, kShape>::kCount;
  constexpr int kBatch = std::min(kRows, kIsBf16<T> ? 4 : 1);
#pragma unroll
  for (int first = 0; first < kRows; first += kBatch) {
    PlacedWindow::Pixel pixels[kBatch];
    decltype(load(0)) loaded[kBatch];
#pragma unroll
    for (int row = 0; row < kBatch; ++row) {
      pixels[row] = window[first_slot + (first + row) * results.kSlotStep];
      loaded[row] = load(pixels[row].exists ? pixels[row].index : 0);
    }
#pragma unroll
    for (int row = 0; row < kBatch; ++row) {
      if (pixels[row].exists) use(pixels[row].index, results.rows[first + row], loaded[row]);
    }
  }
}

/// Stores the forward pass's output, with its `ConvEpilogue` or its statistics.
template <class T, WarpShape kShape>
class OutputWriter {
 public:
  __device__ __forceinline__ OutputWriter(const ConvPlan& plan, const ConvForward& op)
      : plan_(plan), op_(op), place_(plan.correlation) {}

  __device__ __forceinline__ void set_up() const {
    if (op_.batch_norm) return;
    const auto& [scale, shift, nonlinearity, residual] = op_.epilogue;
    const int columns = plan_.correlation.columns;
    tabulate_coefficients<2>(
        plan_.correlation.coefficients, blockIdx.x * columns, columns / kOctet,
        [&](int channel) -> ChannelCoefficients {
          if (channel >= op_.output.shape.c) return {.applies = true};
          return {{scale ? scale[channel] : 1.0F, shift ? shift[channel] : 0.0F}, true};
        });
  }

  __device__ __forceinline__ void prefetch(const Step& step) const {
    if (op_.epilogue.residual) prefetch_results<T>(plan_, step, op_.epilogue.residual);
  }

  __device__ __forceinline__ void write(const ResultRows<T, kShape>& results, const Step& step) {
    const PlacedWindow window(plan_.correlation.result, step.tile(plan_.schedule));
    const int channel = blockIdx.x * plan_.correlation.columns + place_.octet() * kOctet;
    const OctetColumn<T> output(op_.output, channel);
    if (op_.batch_norm) {
      for_each_row(
          results, window, place_.slot(), [](int) { return 0; },
          [&](int pixel, const Octet<T>& raw, int) {
            output.store(pixel, raw);
            sums_.add(widen(raw), widen(raw));
          });
      return;
    }
    const bool adds = static_cast<bool>(op_.epilogue.residual);
    const OctetColumn<T> residual(op_.epilogue.residual, channel);
    const OctetNorm<T> norm(op_.epilogue.nonlinearity, plan_.correlation.coefficients,
                            place_.octet());
    for_each_row(
        results, window, place_.slot(),
        [&](int pixel) { return adds ? residual.load(pixel) : Octet<T>{}; },
        [&](int pixel, const Octet<T>& raw, const Octet<T>& added) {
          Floats values = norm.activate(widen(raw));
          if (adds) values = make_floats([&](int index) { return values[index] + added[index]; });
          output.store(pixel, narrow<T>(values));
        });
  }

  __device__ __forceinline__ void store_sums(const PartialSums& parts) const {
    if (op_.batch_norm) sums_.store(plan_, place_, parts);
  }

 private:
  const ConvPlan& plan_;
  const ConvForward& op_;
  ResultPlace<kShape> place_;
  LaneSums<kShape> sums_;
};

/// Hands the data gradient to its `GradientSink`.
template <class T, WarpShape kShape>
class SinkWriter {
 public:
  __device__ __forceinline__ SinkWriter(const ConvPlan& plan, const ConvBackward& op)
      : plan_(plan), input_(op.input), sink_(op.input_gradient), place_(plan.correlation) {}

  __device__ __forceinline__ void set_up() const {
    const int columns = plan_.correlation.columns;
    tabulate_coefficients<2>(
        plan_.correlation.coefficients, blockIdx.x * columns, columns / kOctet,
        [&](int channel) { return norm_of(input_.norm, channel, sink_.is_finished(channel)); });
  }

  /// A kernel that stages the input has its raw values in L2 already.
  __device__ __forceinline__ void prefetch(const Step& step, bool stages_input) const {
    if (sink_.accumulates) prefetch_results<T>(plan_, step, sink_.gradient);
    if (!stages_input && !sink_.finishes.empty()) prefetch_results<T>(plan_, step, input_.raw);
  }

  __device__ __forceinline__ void write(const ResultRows<T, kShape>& results, const Step& step,
                                        const Phase& phase) {
    struct Loaded {
      Octet<T> earlier;
      Octet<T> raw;
    };
    const PlacedWindow window(plan_.correlation.result, step.tile(plan_.schedule), phase.offset);
    const int channel = blockIdx.x * plan_.correlation.columns + place_.octet() * kOctet;
    const OctetColumn<T> gradient(sink_.gradient, channel);
    const OctetColumn<T> raw(input_.raw, channel);
    const OctetNorm<T> norm(input_.nonlinearity, plan_.correlation.coefficients, place_.octet());
    for_each_row(
        results, window, place_.slot(),
        [&](int pixel) {
          return Loaded{sink_.accumulates ? gradient.load(pixel) : Octet<T>{},
                        norm.is_empty() ? Octet<T>{} : raw.load(pixel)};
        },
        [&](int pixel, const Octet<T>& own, const Loaded& loaded) {
          Floats values = widen(own);
          if (sink_.accumulates) {
            values = make_floats([&](int index) { return values[index] + loaded.earlier[index]; });
          }
          if (!norm.is_empty()) {
            values = norm.times_slope(values, widen(loaded.raw));
            sums_.add(values, widen(loaded.raw));
          }
          gradient.store(pixel, narrow<T>(values));
        });
  }

  __device__ __forceinline__ void store_sums(const PartialSums& parts) const {
    if (!sink_.finishes.empty()) sums_.store(plan_, place_, parts);
  }

 private:
  const ConvPlan& plan_;
  const ActivationView& input_;
  const GradientSink& sink_;
  ResultPlace<kShape> place_;
  LaneSums<kShape> sums_;
};

}  // namespace rankfold::cuda
