// The prologues: how inputs, gradients and weights get into shared memory, ready to multiply.
//
// A thread keeps to one octet of channels and strides over the slots, so its coefficients stay in
// registers. It transforms only what it copied itself, which takes no barrier.
#pragma once

#include "kernels/cuda/conv_octet.cuh"
#include "kernels/cuda/conv_pipeline.cuh"
#include "kernels/math/norm.h"

namespace rankfold::cuda {

struct ChannelCoefficients {
  float rows[3];
  bool applies;
};

/// Fills a table with `coefficients_of(channel)` for `octets` from `first_channel` on.
template <int kRows, class CoefficientsOf>
__device__ __forceinline__ void tabulate_coefficients(int table, int first_channel, int octets,
                                                      CoefficientsOf coefficients_of) {
  const int channels = octets * kOctet;
#pragma unroll 1
  for (int index = thread_index(); index < round_up(channels, kWarpSize); index += thread_count()) {
    const ChannelCoefficients own = coefficients_of(first_channel + index);
    const uint32_t warp_mask = __ballot_sync(kAllLanes, own.applies);
    if (index >= channels) continue;
    auto& entry = (&shared_at<Coefficients<kRows>>(table))[index / kOctet];
#pragma unroll
    for (int row = 0; row < kRows; ++row) entry.rows[row][index % kOctet] = own.rows[row];
    if (index % kOctet == 0) entry.mask = warp_mask >> lane_index() & 0xFFU;
  }
}

__device__ __forceinline__ ChannelCoefficients norm_of(const NormTable& norm, int channel,
                                                       bool applies) {
  if (!applies) return {};
  return {{norm.scale()[channel], norm.shift()[channel]}, true};
}

/// A thread's part of an operand's tile at one step.
template <class T>
class TileShare {
 public:
  __device__ __forceinline__ TileShare(const OperandTile& tile, const Schedule& schedule,
                                       const Step& step)
      : tile_(tile), window_(tile.window, step.tile(schedule)) {
    const auto [slot, octet] = divide(thread_index(), tile.octets);
    slot_step_ = divide(thread_count(), tile.octets).quotient;
    first_slot_ = slot < slot_step_ ? slot : tile.window.slots;
    octet_ = step.chunk * tile.octets.value + octet;
    offset_ = step.stage + slot * tile.slot_pitch + octet * tile.octet_pitch;
  }

  /// Counted from the block's first channel.
  __device__ __forceinline__ int octet() const { return octet_; }

  /// Calls `body(pixel, offset)`, with an offset that lacks the tile's place in its stage.
  template <class Body>
  __device__ __forceinline__ void for_each(Body body) const {
    int offset = offset_;
#pragma unroll 1
    for (int slot = first_slot_; slot < tile_.window.slots; slot += slot_step_) {
      body(window_[slot], offset);
      offset += slot_step_ * tile_.slot_pitch;
    }
  }

  /// Pixels that do not exist become zeros.
  __device__ __forceinline__ void fetch(const View& view, int first_channel, int place) const {
    const OctetColumn<T> column(view, first_channel + octet_ * kOctet);
    if (column.is_aligned()) {
      for_each([&](PlacedWindow::Pixel pixel, int offset) {
        copy_octet_async(place + offset, column.at(pixel.exists ? pixel.index : 0),
                         pixel.exists ? column.count() : 0);
      });
    } else {
      for_each([&](PlacedWindow::Pixel pixel, int offset) {
        shared_at<Octet<T>>(place + offset) = pixel.exists ? column.load(pixel.index) : Octet<T>{};
      });
    }
  }

 private:
  const OperandTile& tile_;
  PlacedWindow window_;
  int first_slot_;
  int slot_step_;
  int octet_;
  int offset_;
};

/// The convolution's input, activated.
template <class T>
struct StagedInput {
  const ConvPlan& plan;
  const ActivationView& input;
  int first_channel;

  __device__ __forceinline__ void set_up() const {
    tabulate_coefficients<2>(
        plan.input.coefficients, first_channel, plan.input.coefficient_octets,
        [&](int channel) { return norm_of(input.norm, channel, input.is_pending(channel)); });
  }

  __device__ __forceinline__ void fetch(const Step& step) const {
    TileShare<T>(plan.input, plan.schedule, step)
        .fetch(input.raw, first_channel, plan.input.offset);
  }

  __device__ __forceinline__ void prepare(const Step& step) const {
    if (plan.layout.is_stem) clear_gaps(step);
    if (input.pending.empty()) return;
    const TileShare<T> share(plan.input, plan.schedule, step);
    const OctetNorm<T> norm(input.nonlinearity, plan.input.coefficients, share.octet());
    if (norm.is_empty()) return;
    share.for_each([&](PlacedWindow::Pixel pixel, int offset) {
      auto& staged = shared_at<Octet<T>>(plan.input.offset + offset);
      const Octet<T> raw = staged;
      if (pixel.exists) staged = narrow<T>(norm.activate(widen(raw)));
    });
  }

  /// A stem's octet is two pixels, each followed by up to three elements of garbage.
  __device__ __forceinline__ void clear_gaps(const Step& step) const {
    const uint64_t kept = ~uint64_t{0} >> (64 - 16 * plan.layout.stored.c);
    TileShare<T>(plan.input, plan.schedule, step).for_each([&](PlacedWindow::Pixel, int offset) {
      auto& staged = shared_at<ulonglong2>(plan.input.offset + offset);
      const ulonglong2 pixels = staged;
      staged = {pixels.x & kept, pixels.y & kept};
    });
  }
};

/// The gradient with respect to the convolution's raw output.
template <class T>
struct StagedGradient {
  const ConvPlan& plan;
  const GradientSource& source;
  int first_channel;

  __device__ __forceinline__ void set_up() const {
    tabulate_coefficients<3>(
        plan.gradient.coefficients, first_channel, plan.gradient.coefficient_octets,
        [&](int channel) -> ChannelCoefficients {
          if (channel >= source.gradient.shape.c) return {};
          return {{source.scale[channel], source.raw_factor[channel], source.offset[channel]}};
        });
  }

  __device__ __forceinline__ void fetch(const Step& step) const {
    const TileShare<T> share(plan.gradient, plan.schedule, step);
    share.fetch(source.gradient, first_channel, plan.gradient.offset);
    if (source.raw) share.fetch(source.raw, first_channel, plan.gradient.raw_offset);
  }

  __device__ __forceinline__ void prepare(const Step& step) const {
    if (!source.raw) return;
    const TileShare<T> share(plan.gradient, plan.schedule, step);
    const auto factors = (&shared_at<Coefficients<3>>(plan.gradient.coefficients))[share.octet()];
    share.for_each([&](PlacedWindow::Pixel pixel, int offset) {
      auto& staged = shared_at<Octet<T>>(plan.gradient.offset + offset);
      const Octet<T> dz = staged;
      const Octet<T> raw = shared_at<Octet<T>>(plan.gradient.raw_offset + offset);
      if (!pixel.exists) return;
      staged = narrow<T>(make_floats([&](int channel) {
        return math::raw_gradient(dz[channel], raw[channel], factors.rows[0][channel],
                                  factors.rows[1][channel], factors.rows[2][channel]);
      }));
    });
  }
};

/// Which weights go into a `WeightTile`. Taps count as in `Correlation::taps`.
struct WeightRange {
  int first_output;
  int first_input;
  int first_tap;
  int end_tap;
};

/// Weights beyond the last output or input become zeros.
template <class T>
__device__ __forceinline__ void fetch_weights(const ConvPlan& plan, const T* weights,
                                              WeightRange range, int place) {
  const WeightLayout& layout = plan.layout;
  const WeightTile& tile = plan.correlation.weights;
  const bool is_aligned = reinterpret_cast<uintptr_t>(weights) % 16 == 0 &&
                          layout.inputs * sizeof(T) % 16 == 0 && !layout.is_stem;
  const int outputs = layout.stored.n - range.first_output;
  const int columns = (range.end_tap - range.first_tap) * tile.input_octets.value;
  const auto [first_row, first_column] = divide(thread_index(), tile.row_threads);
  if (first_row >= tile.row_step) return;
#pragma unroll 1
  for (int column = first_column; column < columns; column += tile.row_threads.value) {
    const auto [tap_rank, octet] = divide(column, tile.input_octets);
    const int tap = plan.correlation.taps.items[range.first_tap + tap_rank].index;
    const int input = range.first_input + octet * kOctet;
    const auto for_each_row = [&](auto body) {
      const T* source = weights + int64_t{range.first_output + first_row} * layout.output_size();
      int offset = place + first_row * tile.pitch + column * static_cast<int>(sizeof(Octet<T>));
#pragma unroll 2
      for (int row = first_row; row < tile.outputs; row += tile.row_step) {
        body(row < outputs, source, offset);
        source += tile.row_step * layout.output_size();
        offset += tile.row_step * tile.pitch;
      }
    };
    if (is_aligned) {
      const int count = min(max(layout.inputs - input, 0), kOctet);
      for_each_row([&](bool exists, const T* source, int offset) {
        copy_octet_async(offset, source + (tap * layout.inputs + input), exists ? count : 0);
      });
    } else {
      for_each_row([&](bool exists, const T* source, int offset) {
        shared_at<Octet<T>>(offset) = gather(
            source, [&](int channel) { return exists ? layout.index(tap, input + channel) : -1; });
      });
    }
  }
}

}  // namespace rankfold::cuda
