// The prologues: how inputs, gradients and weights get into shared memory, ready to multiply.
//
// A thread keeps to one octet of channels and strides over the slots, so its coefficients stay in
// registers. It transforms only what it copied itself, which takes no barrier.
#pragma once

#include "kernels/cuda/conv_norm.cuh"
#include "kernels/math/norm.h"

namespace rankfold::cuda {

/// A thread's part of an operand's tiles.
template <class F>
class TileShare {
 public:
  using T = typename F::Element;

  /// A slot's pixel, and the offset of the thread's octet of it in the step's stage.
  struct Item {
    PlacedWindow::Pixel pixel;
    int offset;
  };

  __device__ __forceinline__ TileShare(const Block& block, const OperandTile& tile)
      : block_(block), tile_(tile) {
    const auto [slot, octet] = divide(thread_index(), tile.octets);
    first_slot_ = slot < tile.slot_step ? slot : tile.window.slots;
    octet_ = octet;
    offset_ = tile.offset + slot * tile.slot_pitch + octet * tile.octet_pitch;
  }

  /// Counted from the block's first channel.
  __device__ __forceinline__ int octet(const Step& step) const {
    return step.chunk * tile_.octets.value + octet_;
  }

  /// Calls `use(item, load(item))` for each slot, two at a time so that their latencies overlap.
  template <class Load, class Use>
  __device__ __forceinline__ void for_each(const Step& step, Load load, Use use) const {
    const PlacedWindow window(block_, tile_.window, step.turn);
    const int slot_step = tile_.slot_step;
    const int offset_step = slot_step * tile_.slot_pitch;
    int slot = first_slot_;
    int offset = step.stage + offset_;
#pragma unroll 1
    for (; slot + slot_step < tile_.window.slots; slot += 2 * slot_step) {
      const Item first{window[slot], offset};
      const Item second{window[slot + slot_step], offset + offset_step};
      const auto first_loaded = load(first);
      const auto second_loaded = load(second);
      use(first, first_loaded);
      use(second, second_loaded);
      offset += 2 * offset_step;
    }
    if (slot < tile_.window.slots) {
      const Item last{window[slot], offset};
      use(last, load(last));
    }
  }

  /// Copies the same slots of each view, each `raw_distance` after the one before. Pixels that do
  /// not exist become zeros.
  template <class... Views>
  __device__ __forceinline__ void fetch(const Step& step, int first_channel,
                                        const Views&... views) const {
    const int channel = first_channel + octet(step) * kOctet;
    if ((OctetColumn<F>(views, channel).is_aligned() && ...)) {
      const OctetColumn<F> columns[] = {OctetColumn<F>(views, channel)...};
      for_each(
          step, [](const Item&) { return 0; },
          [&](const Item& item, int) {
#pragma unroll
            for (int view = 0; view < sizeof...(views); ++view) {
              columns[view].copy_async(
                  block_.shared.address(item.offset + view * tile_.raw_distance), item.pixel.index,
                  item.pixel.exists);
            }
          });
    } else {
      int distance = 0;
      ((gather_tile(step, OctetColumn<F>(views, channel), distance),
        distance += tile_.raw_distance),
       ...);
    }
  }

  __device__ __forceinline__ Octet<T>& staged(const Item& item, int distance = 0) const {
    return block_.shared.at<Octet<T>>(item.offset + distance);
  }

 private:
  __device__ __forceinline__ void gather_tile(const Step& step, const OctetColumn<F>& column,
                                              int distance) const {
    for_each(
        step,
        [&](const Item& item) {
          return item.pixel.exists && column.exists() ? column.load(item.pixel.index) : Octet<T>{};
        },
        [&](const Item& item, const Octet<T>& octet) { staged(item, distance) = octet; });
  }

  const Block& block_;
  const OperandTile& tile_;
  int first_slot_;
  int octet_;
  int offset_;
};

/// The convolution's input, activated.
template <class F>
class StagedInput {
 public:
  __device__ __forceinline__ StagedInput(const Block& block, const ActivationView& input,
                                         int first_channel)
      : block_(block), input_(input), first_channel_(first_channel), share_(block, tile()) {
    tabulate(block, tile().window);
  }

  __device__ __forceinline__ void set_up() const {
    tabulate_coefficients<2>(
        block_, tile().coefficients, first_channel_, tile().coefficient_octets, [&](int channel) {
          return OctetNorm<F>::entry(input_.norm, channel, input_.is_pending(channel));
        });
  }

  __device__ __forceinline__ void fetch(const Step& step) const {
    share_.fetch(step, first_channel_, input_.raw);
  }

  __device__ __forceinline__ void prepare(const Step& step) const {
    if constexpr (F::kIsStem) {
      clear_gaps(step);
    } else if (!input_.pending.empty()) {
      activate(step);
    }
  }

 private:
  using T = typename F::Element;
  using Item = typename TileShare<F>::Item;

  __device__ __forceinline__ const OperandTile& tile() const { return block_.plan.input; }

  template <class Change>
  __device__ __forceinline__ void transform(const Step& step, Change change) const {
    share_.for_each(
        step, [&](const Item& item) { return change(Octet<T>(share_.staged(item))); },
        [&](const Item& item, const Octet<T>& changed) {
          if (item.pixel.exists) share_.staged(item) = changed;
        });
  }

  __device__ __forceinline__ void activate(const Step& step) const {
    const OctetNorm<F> norm(block_, tile().coefficients, share_.octet(step));
    if (norm.is_empty()) return;
    with_constant(input_.nonlinearity, [&](Nonlinearity kind) {
      transform(step, [&](Octet<T> raw) { return Octet<T>::of(norm.activate(kind, raw.widen())); });
    });
  }

  /// A stem's octet is two pixels, each followed by up to three elements of garbage.
  __device__ __forceinline__ void clear_gaps(const Step& step) const {
    const uint64_t kept = ~uint64_t{0} >> (64 - 16 * block_.plan.layout.stored.c);
    transform(step, [&](Octet<T> pixels) {
#pragma unroll
      for (int word = 0; word < 4; ++word) pixels.words[word] &= kept >> (word % 2 * 32);
      return pixels;
    });
  }

  const Block& block_;
  const ActivationView& input_;
  int first_channel_;
  TileShare<F> share_;
};

/// The gradient with respect to the convolution's raw output.
template <class F>
class StagedGradient {
 public:
  __device__ __forceinline__ StagedGradient(const Block& block, const GradientSource& source,
                                            int first_channel)
      : block_(block), source_(source), first_channel_(first_channel), share_(block, tile()) {
    tabulate(block, tile().window);
  }

  __device__ __forceinline__ void set_up() const {
    tabulate_coefficients<3>(
        block_, tile().coefficients, first_channel_, tile().coefficient_octets,
        [&](int channel) -> ChannelCoefficients {
          if (channel >= source_.gradient.shape.c) return {};
          return {{source_.scale[channel], source_.raw_factor[channel], source_.offset[channel]}};
        });
  }

  __device__ __forceinline__ void fetch(const Step& step) const {
    if (source_.raw) {
      share_.fetch(step, first_channel_, source_.gradient, source_.raw);
    } else {
      share_.fetch(step, first_channel_, source_.gradient);
    }
  }

  __device__ __forceinline__ void prepare(const Step& step) const {
    if (!source_.raw) return;
    const auto factors = block_.shared.at<Coefficients<3>>(tile().coefficients, share_.octet(step));
    share_.for_each(
        step,
        [&](const Item& item) {
          const Octet<T> dz = share_.staged(item);
          const Octet<T> raw = share_.staged(item, tile().raw_distance);
          return Octet<T>::of(each_lane<kOctet>([&](int channel) {
            return math::raw_gradient(dz[channel], raw[channel], factors.rows[0][channel],
                                      factors.rows[1][channel], factors.rows[2][channel]);
          }));
        },
        [&](const Item& item, const Octet<T>& gradient) {
          if (item.pixel.exists) share_.staged(item) = gradient;
        });
  }

 private:
  using T = typename F::Element;
  using Item = typename TileShare<F>::Item;

  __device__ __forceinline__ const OperandTile& tile() const { return block_.plan.gradient; }

  const Block& block_;
  const GradientSource& source_;
  int first_channel_;
  TileShare<F> share_;
};

/// Which weights go into a `WeightTile`. Taps count as in `Correlation::taps`.
struct WeightRange {
  int first_output;
  int first_input;
  int first_tap;
  int end_tap;
};

/// Weights beyond the last output or input become zeros.
template <class F>
__device__ __forceinline__ void fetch_weights(const Block& block, const View& view,
                                              WeightRange range, int place) {
  using T = typename F::Element;
  const WeightLayout& layout = block.plan.layout;
  const WeightTile& tile = block.plan.correlation.weights;
  const bool is_aligned = F::kIsRagged ? reinterpret_cast<uintptr_t>(view.data) % 16 == 0 &&
                                             layout.inputs * sizeof(T) % 16 == 0
                                       : !F::kIsStem;
  const int output_bytes = layout.output_size() * static_cast<int>(sizeof(T));
  const int end_output = range.first_output + tile.outputs;
  const int columns = (range.end_tap - range.first_tap) * tile.input_octets.value;
  const auto [first_row, first_column] = divide(thread_index(), tile.row_threads);
  if (first_row >= tile.row_step) return;
#pragma unroll 1
  for (int column = first_column; column < columns; column += tile.row_threads.value) {
    const auto [tap_rank, octet] = divide(column, tile.input_octets);
    const int tap = block.plan.correlation.taps.items[range.first_tap + tap_rank];
    const int input = range.first_input + octet * kOctet;
    const int count = min(max(layout.inputs - input, 0), kOctet);
    const T* first = view.as<const T>() + (is_aligned ? tap * layout.inputs + input : 0);
    int offset = place + first_row * tile.pitch + column * static_cast<int>(sizeof(Octet<T>));
#pragma unroll 1
    for (int output = range.first_output + first_row; output < end_output;
         output += tile.row_step) {
      const bool exists = output < layout.stored.n;
      const T* source = stride_from(first, output, output_bytes);
      if (is_aligned) {
        copy_octet_async<F>(block.shared.address(offset), source, exists ? count : 0);
      } else {
        block.shared.at<Octet<T>>(offset) = gather(
            source, [&](int channel) { return exists ? layout.index(tap, input + channel) : -1; });
      }
      offset += tile.row_step * tile.pitch;
    }
  }
}

}  // namespace rankfold::cuda
