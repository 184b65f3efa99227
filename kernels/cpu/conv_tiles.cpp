// Each function walks a window in short spans of a row, and each span one vector of channels at a
// time, so that coefficients and sums stay in registers. Memory limits the plain cases, and the
// sigmoid those with SiLU.
#include "kernels/cpu/conv_tiles.h"

#include <algorithm>

#include "kernels/cpu/gemm.h"
#include "kernels/math/norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv_tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

/// Long enough to pay for its coefficients, and short enough to stay in L1 between vectors.
constexpr int kLongestSpan = 24;

using Marks = InlineList<ChannelRange, 4>;

/// One vector of channels, along some pixels of a row.
struct Span {
  int64_t pixel = 0;
  int step = 1;
  int pixels = 0;
  int channel = 0;
  int lanes = 0;
  /// Whether these channels lie among the marked ones; no span has both kinds.
  bool is_marked = false;
  float* cell = nullptr;
  int pitch = 0;
  /// The floats from `cell` to the next pixel of the tile.
  int room = 0;

  Floats coefficient(const float* of_channels) const { return load(of_channels + channel, lanes); }
  Floats get(int index) const { return load(cell + index * pitch, room); }
  void put(Floats value, int index) const { store(value, cell + index * pitch, room); }
};

/// The part of a tensor that a span covers.
template <class T>
class Strided {
 public:
  Strided(const View& view, const Span& span)
      : data_(view.pixel<T>(span.pixel) + span.channel),
        pitch_(int64_t{view.stride} * span.step),
        lanes_(span.lanes) {}

  Floats get(int index) const { return load(data_ + index * pitch_, lanes_); }
  void put(Floats value, int index) const { store(value, data_ + index * pitch_, lanes_); }

 private:
  T* data_;
  int64_t pitch_;
  int lanes_;
};

struct Sums {
  Floats plain{0.0F};
  Floats times_raw{0.0F};

  void add(Floats value, Floats raw) {
    plain += value;
    times_raw = mul_add(value, raw, times_raw);
  }
  void add_to(SumRows rows, const Span& span) const {
    store(span.coefficient(rows.plain) + plain, rows.plain + span.channel, span.lanes);
    store(span.coefficient(rows.times_raw) + times_raw, rows.times_raw + span.channel, span.lanes);
  }
};

// The kernels below are structs with `void operator()(Span)`: a lambda would not be compiled for
// this instruction set.

/// Calls `kernel` on the spans of channels that are all marked or all not, in ascending order.
template <class Kernel>
void for_each_vector(Span span, ChannelRange channels, const Marks& marks, const Kernel& kernel) {
  for (span.channel = channels.begin; span.channel < channels.end;) {
    int end = channels.end;
    span.is_marked = false;
    for (const ChannelRange& mark : marks) {
      span.is_marked |= mark.contains(span.channel);
      if (mark.end > span.channel) {
        end = std::min(end, mark.begin > span.channel ? mark.begin : mark.end);
      }
    }
    while (span.channel < end) {
      span.lanes = std::min(kLanes, end - span.channel);
      kernel(span);
      span.channel += span.lanes;
      span.cell += span.lanes;
      span.room -= span.lanes;
    }
  }
}

enum class Outside { kCleared, kSkipped };

template <class Kernel>
void for_each_span(const Window& window, const Tile& tile, Outside outside, const Marks& marks,
                   const Kernel& kernel) {
  const Interval rows = window.rows_inside();
  const Interval columns = window.columns_inside();
  const int longest = even_share(columns.end - columns.begin, kLongestSpan);
  for (int image = 0; image < window.size.n; ++image) {
    for (int y = 0; y < window.size.h; ++y) {
      const Interval inside = y >= rows.begin && y < rows.end ? columns : Interval();
      if (outside == Outside::kCleared) {
        std::fill(tile.at(image, y, 0), tile.at(image, y, inside.begin), 0.0F);
        std::fill(tile.at(image, y, inside.end), tile.at(image, y, window.size.w), 0.0F);
      }
      for (int x = inside.begin; x < inside.end; x += longest) {
        for_each_vector({.pixel = window.pixel(image, y, x),
                         .step = window.step.w,
                         .pixels = std::min(longest, inside.end - x),
                         .cell = tile.at(image, y, x),
                         .pitch = tile.pitch,
                         .room = tile.pitch},
                        window.channels, marks, kernel);
      }
    }
  }
}

template <class T>
struct LoadValues {
  const ActivationView& input;

  void operator()(const Span span) const {
    const Strided<T> raw(input.raw, span);
    if (!span.is_marked) {
      for (int i = 0; i < span.pixels; ++i) span.put(raw.get(i), i);
      return;
    }
    const Floats scale = span.coefficient(input.norm.scale());
    const Floats shift = span.coefficient(input.norm.shift());
    const Nonlinearity kind = input.nonlinearity;
    for (int i = 0; i < span.pixels; ++i) {
      span.put(math::activate(kind, mul_add(scale, raw.get(i), shift)), i);
    }
  }
};

/// For plain pixels that lie as they will in the tile: whole vectors, however few the channels.
template <class T>
struct CopyValues {
  const View& view;

  void operator()(const Span span) const {
    const T* from = view.pixel<T>(span.pixel);
    const int count = (span.pixels - 1) * span.pitch + view.shape.c;
    for (int at = 0; at < count; at += kLanes) {
      store(load(from + at, count - at), span.cell + at, count - at);
    }
  }
};

template <class T>
struct LoadRawGradient {
  const GradientSource& source;

  void operator()(const Span span) const {
    const Strided<T> gradient(source.gradient, span);
    const Strided<T> raw(source.raw, span);
    const Floats scale = span.coefficient(source.scale);
    const Floats raw_factor = span.coefficient(source.raw_factor);
    const Floats offset = span.coefficient(source.offset);
    for (int i = 0; i < span.pixels; ++i) {
      span.put(math::raw_gradient(gradient.get(i), raw.get(i), scale, raw_factor, offset), i);
    }
  }
};

template <class T>
struct StoreOutput {
  const ConvForward& op;
  SumRows rows;

  void operator()(const Span span) const {
    const Strided<T> output(op.output, span);
    if (op.batch_norm) {
      Sums sums;
      for (int i = 0; i < span.pixels; ++i) {
        const Floats raw = span.get(i);
        sums.add(raw, raw);
        output.put(raw, i);
      }
      sums.add_to(rows, span);
      return;
    }
    const ConvEpilogue& epilogue = op.epilogue;
    const Floats scale = epilogue.scale ? span.coefficient(epilogue.scale) : Floats(1.0F);
    const Floats shift = epilogue.shift ? span.coefficient(epilogue.shift) : Floats(0.0F);
    const Nonlinearity kind = epilogue.nonlinearity;
    const bool has_residual = static_cast<bool>(epilogue.residual);
    const Strided<T> residual(has_residual ? epilogue.residual : op.output, span);
    for (int i = 0; i < span.pixels; ++i) {
      const Floats value = math::activate(kind, mul_add(scale, span.get(i), shift));
      output.put(has_residual ? value + residual.get(i) : value, i);
    }
  }
};

template <class T>
struct StoreGradient {
  const ConvBackward& op;
  SumRows rows;

  void operator()(const Span span) const {
    const Strided<T> gradient(op.input_gradient.gradient, span);
    const bool accumulates = op.input_gradient.accumulates;
    if (!span.is_marked) {
      for (int i = 0; i < span.pixels; ++i) {
        gradient.put(accumulates ? span.get(i) + gradient.get(i) : span.get(i), i);
      }
      return;
    }
    const Strided<T> raws(op.input.raw, span);
    const Floats scale = span.coefficient(op.input.norm.scale());
    const Floats shift = span.coefficient(op.input.norm.shift());
    const Nonlinearity kind = op.input.nonlinearity;
    Sums sums;
    for (int i = 0; i < span.pixels; ++i) {
      const Floats raw = raws.get(i);
      const Floats total = accumulates ? span.get(i) + gradient.get(i) : span.get(i);
      const Floats dz = total * math::activation_slope(kind, mul_add(scale, raw, shift));
      sums.add(dz, raw);
      gradient.put(dz, i);
    }
    sums.add_to(rows, span);
  }
};

/// Runs `Kernel` for elements of `dtype`.
template <template <class> class Kernel, class... Members>
void walk(DType dtype, const Window& window, const Tile& tile, Outside outside, const Marks& marks,
          const Members&... members) {
  if (dtype == DType::kFloat32) {
    for_each_span(window, tile, outside, marks, Kernel<float>{members...});
  } else {
    for_each_span(window, tile, outside, marks, Kernel<BFloat16>{members...});
  }
}

}  // namespace

HWY_FLATTEN HWY_NOINLINE void load_values(const ActivationView& input, const Window& window,
                                          const Tile& tile) {
  const View& raw = input.raw;
  if (input.pending.empty() && raw.stride == tile.pitch && tile.pitch < kLanes &&
      window.step.w == 1) {
    return walk<CopyValues>(raw.dtype, window, tile, Outside::kCleared, {}, raw);
  }
  walk<LoadValues>(input.raw.dtype, window, tile, Outside::kCleared, input.pending, input);
}

HWY_FLATTEN void load_gradient(const GradientSource& source, const Window& window,
                               const Tile& tile) {
  if (!source.raw) return HWY_NAMESPACE::load_values({.raw = source.gradient}, window, tile);
  walk<LoadRawGradient>(source.gradient.dtype, window, tile, Outside::kCleared, {}, source);
}

HWY_FLATTEN void store_output(const ConvForward& op, const Window& window, const Tile& tile,
                              SumRows sums) {
  walk<StoreOutput>(op.output.dtype, window, tile, Outside::kSkipped, {}, op, sums);
}

HWY_FLATTEN void store_gradient(const ConvBackward& op, const Window& window, const Tile& tile,
                                SumRows sums) {
  Marks finished;
  for (const Finish& finish : op.input_gradient.finishes) finished.push_back(finish.channels);
  walk<StoreGradient>(op.input_gradient.gradient.dtype, window, tile, Outside::kSkipped, finished,
                      op, sums);
}

}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold::cpu {

HWY_EXPORT(load_values);
HWY_EXPORT(load_gradient);
HWY_EXPORT(store_output);
HWY_EXPORT(store_gradient);

void load_values(const ActivationView& input, const Window& window, const Tile& tile) {
  HWY_DYNAMIC_DISPATCH(load_values)(input, window, tile);
}

void load_gradient(const GradientSource& source, const Window& window, const Tile& tile) {
  HWY_DYNAMIC_DISPATCH(load_gradient)(source, window, tile);
}

void store_output(const ConvForward& op, const Window& window, const Tile& tile, SumRows sums) {
  HWY_DYNAMIC_DISPATCH(store_output)(op, window, tile, sums);
}

void store_gradient(const ConvBackward& op, const Window& window, const Tile& tile, SumRows sums) {
  HWY_DYNAMIC_DISPATCH(store_gradient)(op, window, tile, sums);
}

}  // namespace rankfold::cpu
#endif
