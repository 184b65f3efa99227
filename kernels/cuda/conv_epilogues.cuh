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
  __device__ __forceinline__ void add(const OctetFloats& values, const OctetFloats& raw) {
    sums_[0] += values;
    sums_[1] = mul_add(values, raw, sums_[1]);
  }

  /// Every thread calls this, after the pipeline.
  __device__ __forceinline__ void store(const Block& block, const PartialSums& parts) const {
    const ConvPlan& plan = block.plan;
    const ResultPlace<kShape> place(plan.correlation);
    const int columns = plan.correlation.columns;
    const int warp_rows = plan.correlation.warps.rows;
    float* by_warp = &block.shared.at<float>(plan.schedule.first_stage);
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
  OctetFloats sums_[2] = {};
};

/// A lane's rows of results, and the tensors that are laid out like them.
template <class F, WarpShape kShape>
class ResultShare {
 public:
  using T = typename F::Element;

  __device__ __forceinline__ explicit ResultShare(const Block& block)
      : block_(block),
        slot_(ResultPlace<kShape>(correlation()).slot()),
        octet_(ResultPlace<kShape>(correlation()).octet()) {}

  template <class CoefficientsOf>
  __device__ __forceinline__ void tabulate_norm(CoefficientsOf coefficients_of) const {
    tabulate_coefficients<2>(block_, correlation().coefficients, first_channel(),
                             correlation().columns / kOctet, coefficients_of);
  }

  __device__ __forceinline__ OctetNorm<F> norm() const {
    return {block_, correlation().coefficients, octet_};
  }

  __device__ __forceinline__ OctetColumn<F> column(const View& view) const {
    return {view, first_channel() + octet_ * kOctet};
  }

  /// Brings what the epilogue of a tile will read of `view` as far as L2, at no cost in registers
  /// or shared memory.
  __device__ __forceinline__ void prefetch(const Step& step, const View& view) const {
    constexpr int kPrefetchedBytes = 64;
    if (step.round > 0 || step.chunk > 0) return;
    const int phases = correlation().phases.size;
    const auto* first = reinterpret_cast<const std::byte*>(view.as<T>() + first_channel());
    const int bytes = min(correlation().columns, view.shape.c - first_channel()) * sizeof(T);
#pragma unroll 1
    for (int slot = thread_index(); slot < correlation().result.pixels; slot += thread_count()) {
#pragma unroll 1
      for (int phase = 0; phase < phases; ++phase) {
        const auto pixel =
            PlacedWindow(block_, correlation().result, step.turn * phases + phase)[slot];
        if (!pixel.exists) continue;
        const std::byte* row = stride_from(first, pixel.index, view.stride * sizeof(T));
#pragma unroll 1
        for (int done = 0; done < bytes; done += kPrefetchedBytes) prefetch_to_l2(row + done);
      }
    }
  }

  /// Calls `use(pixel, values, load(pixel))` for each row that exists at the result window's
  /// `place`. Loads go ahead in batches, as the compiler cannot move one above a store.
  template <class Load, class Use>
  __device__ __forceinline__ void for_each(const ResultRows<T, kShape>& results, int place,
                                           Load load, Use use) const {
    constexpr int kRows = ResultRows<T, kShape>::kCount;
    constexpr int kBatch = std::min(kRows, kIsBf16<T> ? 4 : 1);
    const PlacedWindow window(block_, correlation().result, place);
#pragma unroll
    for (int first = 0; first < kRows; first += kBatch) {
      PlacedWindow::Pixel pixels[kBatch];
      decltype(load(0)) loaded[kBatch];
#pragma unroll
      for (int row = 0; row < kBatch; ++row) {
        pixels[row] = window[slot_ + (first + row) * results.kSlotStep];
        loaded[row] = load(pixels[row].exists ? pixels[row].index : 0);
      }
#pragma unroll
      for (int row = 0; row < kBatch; ++row) {
        if (pixels[row].exists) use(pixels[row].index, results.rows[first + row], loaded[row]);
      }
    }
  }

 private:
  __device__ __forceinline__ const Correlation& correlation() const {
    return block_.plan.correlation;
  }
  __device__ __forceinline__ int first_channel() const {
    return blockIdx.x * correlation().columns;
  }

  const Block& block_;
  int slot_;
  int octet_;
};

/// Stores the forward pass's raw output, and sums its statistics.
template <class F, WarpShape kShape>
class RawWriter {
 public:
  using T = typename F::Element;

  __device__ __forceinline__ RawWriter(const Block& block, const ConvForward& op)
      : block_(block), output_(op.output), share_(block) {}

  __device__ __forceinline__ void set_up() const {}
  __device__ __forceinline__ void prefetch(const Step&) const {}

  __device__ __forceinline__ void write(const ResultRows<T, kShape>& results, const Step& step) {
    const OctetColumn<F> output = share_.column(output_);
    if (!output.exists()) return;
    share_.for_each(
        results, step.turn, [](int) { return 0; },
        [&](int pixel, const Octet<T>& raw, int) {
          output.store(pixel, raw);
          sums_.add(raw.widen(), raw.widen());
        });
  }

  __device__ __forceinline__ void store_sums(const PartialSums& parts) const {
    sums_.store(block_, parts);
  }

 private:
  const Block& block_;
  const View& output_;
  ResultShare<F, kShape> share_;
  LaneSums<kShape> sums_;
};

/// Stores the forward pass's output through its `ConvEpilogue`.
template <class F, WarpShape kShape>
class EpilogueWriter {
 public:
  using T = typename F::Element;

  __device__ __forceinline__ EpilogueWriter(const Block& block, const ConvForward& op)
      : epilogue_(op.epilogue), output_(op.output), share_(block) {}

  __device__ __forceinline__ void set_up() const {
    share_.tabulate_norm([&](int channel) -> ChannelCoefficients {
      if (channel >= output_.shape.c) return {};
      return OctetNorm<F>::entry(epilogue_.scale ? epilogue_.scale[channel] : 1.0F,
                                 epilogue_.shift ? epilogue_.shift[channel] : 0.0F);
    });
  }

  __device__ __forceinline__ void prefetch(const Step& step) const {
    if (epilogue_.residual) share_.prefetch(step, epilogue_.residual);
  }

  __device__ __forceinline__ void write(const ResultRows<T, kShape>& results,
                                        const Step& step) const {
    const OctetColumn<F> output = share_.column(output_);
    if (!output.exists()) return;
    const bool adds = static_cast<bool>(epilogue_.residual);
    const OctetColumn<F> residual = share_.column(epilogue_.residual);
    const OctetNorm<F> norm = share_.norm();
    share_.for_each(
        results, step.turn, [&](int pixel) { return adds ? residual.load(pixel) : Octet<T>{}; },
        [&](int pixel, const Octet<T>& raw, const Octet<T>& added) {
          OctetFloats values;
          with_constant(epilogue_.nonlinearity,
                        [&](Nonlinearity kind) { values = norm.activate(kind, raw.widen()); });
          if (adds) values += added.widen();
          output.store(pixel, Octet<T>::of(values));
        });
  }

  __device__ __forceinline__ void store_sums(const PartialSums&) const {}

 private:
  const ConvEpilogue& epilogue_;
  const View& output_;
  ResultShare<F, kShape> share_;
};

/// Hands the data gradient to its `GradientSink`.
template <class F, WarpShape kShape>
class SinkWriter {
 public:
  using T = typename F::Element;

  __device__ __forceinline__ SinkWriter(const Block& block, const ConvBackward& op)
      : block_(block), input_(op.input), sink_(op.input_gradient), share_(block) {}

  __device__ __forceinline__ void set_up() const {
    share_.tabulate_norm([&](int channel) {
      return OctetNorm<F>::entry(input_.norm, channel, sink_.is_finished(channel));
    });
  }

  __device__ __forceinline__ void prefetch_earlier(const Step& step) const {
    if (sink_.accumulates) share_.prefetch(step, sink_.gradient);
  }

  __device__ __forceinline__ void prefetch_raw(const Step& step) const {
    if (!sink_.finishes.empty()) share_.prefetch(step, input_.raw);
  }

  __device__ __forceinline__ void write(const ResultRows<T, kShape>& results, const Step& step,
                                        int phase) {
    struct Loaded {
      Octet<T> earlier;
      Octet<T> raw;
    };
    const OctetColumn<F> gradient = share_.column(sink_.gradient);
    if (!gradient.exists()) return;
    const OctetColumn<F> raw = share_.column(input_.raw);
    const OctetNorm<F> norm = share_.norm();
    share_.for_each(
        results, step.turn * block_.plan.correlation.phases.size + phase,
        [&](int pixel) {
          Loaded loaded{};
          if (sink_.accumulates) loaded.earlier = gradient.load(pixel);
          if (!norm.is_empty()) loaded.raw = raw.load(pixel);
          return loaded;
        },
        [&](int pixel, const Octet<T>& own, const Loaded& loaded) {
          OctetFloats values = own.widen();
          if (sink_.accumulates) values += loaded.earlier.widen();
          if (!norm.is_empty()) {
            const OctetFloats inputs = loaded.raw.widen();
            with_constant(input_.nonlinearity, [&](Nonlinearity kind) {
              values = norm.times_slope(kind, values, inputs);
            });
            sums_.add(values, inputs);
          }
          gradient.store(pixel, Octet<T>::of(values));
        });
  }

  __device__ __forceinline__ void store_sums(const PartialSums& parts) const {
    if (!sink_.finishes.empty()) sums_.store(block_, parts);
  }

 private:
  const Block& block_;
  const ActivationView& input_;
  const GradientSink& sink_;
  ResultShare<F, kShape> share_;
  LaneSums<kShape> sums_;
};

}  // namespace rankfold::cuda
