#include "kernels/cuda/conv_plan.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace rankfold::cuda {
namespace {

constexpr int kPacketBytes = 16;
constexpr int kBankRowBytes = 128;

/// A convolution along rows or along columns.
struct Axis {
  int input = 0;
  int output = 0;
  int kernel = 1;
  int stride = 1;
  int padding = 0;

  /// Backward, input stride * q + phase meets output q + reach(phase, tap) through these taps.
  bool connects(int phase, int tap) const { return (phase + padding - tap) % stride == 0; }
  int reach(int phase, int tap) const { return (phase + padding - tap) / stride; }
  int least_reach() const { return reach(0, kernel - 1); }
  int most_reach() const { return reach(stride - 1, 0); }
};

struct Axes {
  int images = 0;
  Axis h;
  Axis w;
};

Axes axes_of(const ConvTask& task) {
  const auto& [geometry, input, outputs, dtype] = task.problem;
  // A pointwise convolution is one long row, so that only its last tile has a remainder.
  if (geometry == ConvGeometry{}) {
    const auto pixels = static_cast<int>(input.pixels());
    return {.images = 1, .h = {.input = 1, .output = 1}, .w = {.input = pixels, .output = pixels}};
  }
  const Shape output = geometry.output_shape(input, outputs);
  const auto& [kernel, stride, padding] = geometry;
  Axes axes{.images = input.n,
            .h = {input.h, output.h, kernel.h, stride.h, padding.h},
            .w = {input.w, output.w, kernel.w, stride.w, padding.w}};
  // A stem's columns are pairs of pixels, and the depth of a tap runs along several of them.
  if (task.is_stem()) {
    axes.w = {input.w / 2, output.w, weight_layout_of(task).inputs / kOctet, 1,
              ceil_div(padding.w, 2)};
  }
  return axes;
}

/// A window along one axis; see `Window`.
struct Span {
  int tensor = 0;
  int size = 0;
  int origin = 0;
  int advance = 0;
  int spacing = 1;
  int step = 1;
};

Span input_span(const Axis& axis, int tile) {
  const int step = axis.kernel == 1 ? 1 : axis.stride;
  return {.tensor = axis.input,
          .size = (tile - 1) * step + axis.kernel,
          .origin = -axis.padding,
          .advance = tile * axis.stride,
          .spacing = axis.stride / step,
          .step = step};
}

Span output_span(const Axis& axis, int tile) {
  return {.tensor = axis.output, .size = tile, .advance = tile};
}

Span reached_output_span(const Axis& axis, int tile) {
  return {.tensor = axis.output,
          .size = tile + axis.most_reach() - axis.least_reach(),
          .origin = axis.least_reach(),
          .advance = tile};
}

Span phase_span(const Axis& axis, int tile) {
  return {
      .tensor = axis.input, .size = tile, .advance = tile * axis.stride, .spacing = axis.stride};
}

using SpanOf = Span (*)(const Axis&, int);

SpanOf gradient_span_of(const ConvTask& task) {
  return task.correlates() ? reached_output_span : output_span;
}

int slot_at(const Window& window, int row, int column) {
  const int columns = window.columns.value;
  if (window.step.w == 2) column = column / 2 + column % 2 * ceil_div(columns, 2);
  return row * columns + column;
}

class Planner {
 public:
  Planner(const ConvTask& task, const ConvTiling& tiling)
      : task_(task), tiling_(tiling), axes_(axes_of(task)), element_(size_of(task.problem.dtype)) {}

  ConvPlan plan() {
    plan_.kernel = tiling_.kernel;
    plan_.layout = weight_layout_of(task_);
    plan_.workers = tiling_.workers;
    plan_.warps = std::max(tiling_.correlation.count(), tiling_.outer.count());
    plan_.column_slices = task_.is_forward() ? ceil_div(task_.problem.outputs, tiling_.outputs)
                                             : ceil_div(plan_.layout.inputs, tiling_.inputs);
    plan_tiles();
    if (task_.stages_input()) plan_input();
    if (!task_.is_forward()) plan_gradient();
    if (task_.correlates()) plan_correlation();
    if (task_.sums_weights()) plan_outer_product();

    plan_.schedule.first_stage = fixed_bytes_;
    plan_.schedule.stage_bytes = stage_bytes_;
    plan_.shared_bytes = fixed_bytes_ + std::max(tiling_.stages * stage_bytes_, exchange_bytes());
    return plan_;
  }

 private:
  static int reserve(int& used, size_t bytes) {
    return std::exchange(used, used + round_up(static_cast<int>(bytes), kBankRowBytes));
  }

  /// The channels that a correlation sums over, padded to the 32 bytes that it takes at once.
  int depth() const {
    const int channels = task_.is_forward() ? plan_.layout.inputs : task_.problem.outputs;
    return round_up(channels, kTermBytes / element_);
  }

  int threads() const { return plan_.warps * 32; }
  int chunk() const { return task_.is_forward() ? tiling_.inputs : tiling_.outputs; }

  void plan_tiles() {
    const Box grid = grid_of(task_);
    const Box tile = tiling_.tile;
    const Box tiles{ceil_div(grid.n, tile.n), ceil_div(grid.h, tile.h), ceil_div(grid.w, tile.w)};
    plan_.schedule = {.tile_rows = Divisor::of(tile.h),
                      .tile_columns = Divisor::of(tile.w),
                      .tile_pixels = tile.count(),
                      .tiles = tiles.count(),
                      .turns = ceil_div(tiles.count(), tiling_.workers),
                      .tiles_down = Divisor::of(tiles.h),
                      .tiles_across = Divisor::of(tiles.w),
                      .chunks = task_.correlates() ? ceil_div(depth(), chunk()) : 1,
                      .stages = tiling_.stages};
  }

  Window plan_window(SpanOf span_of, int least_slots = 0, int phases = 1) {
    const Span h = span_of(axes_.h, tiling_.tile.h);
    const Span w = span_of(axes_.w, tiling_.tile.w);
    const int pixels = tiling_.tile.n * h.size * w.size;
    const int slots = std::max(pixels, least_slots);
    return {.tensor = {axes_.images, h.tensor, w.tensor},
            .rows = Divisor::of(h.size),
            .columns = Divisor::of(w.size),
            .pixels = pixels,
            .slots = slots,
            .origin = {h.origin, w.origin},
            .advance = {tiling_.tile.n, h.advance, w.advance},
            .spacing = {h.spacing, w.spacing},
            .step = {h.step, w.step},
            .table = reserve(fixed_bytes_, slots * sizeof(SlotEntry)),
            .places = reserve(fixed_bytes_, sizeof(WindowPlace) * plan_.schedule.turns * phases)};
  }

  /// Eight neighbouring slots of an octet must lie in different banks, and so should the octets
  /// that eight neighbouring threads copy. Returns the tile's bytes.
  int lay_out(OperandTile& tile, int channels) const {
    const int octets = channels / kOctet;
    tile.octets = Divisor::of(octets);
    tile.slot_step = threads() / octets;
    if (element_ == sizeof(float)) {
      tile.octet_pitch = kOctet * element_;
      tile.slot_pitch = channels * element_ + kPacketBytes;
      return tile.window.slots * tile.slot_pitch;
    }
    const int skew = octets == 2 || octets == 4 ? kBankRowBytes / octets : kPacketBytes;
    tile.slot_pitch = kPacketBytes;
    tile.octet_pitch = round_up(tile.window.slots * kPacketBytes, kBankRowBytes) + skew;
    return octets * tile.octet_pitch;
  }

  template <int kRows>
  void plan_coefficients(OperandTile& tile) {
    tile.coefficient_octets = tile.octets.value * plan_.schedule.chunks;
    tile.coefficients =
        reserve(fixed_bytes_, tile.coefficient_octets * sizeof(Coefficients<kRows>));
  }

  void plan_input() {
    OperandTile& tile = plan_.input;
    tile.window = plan_window(input_span);
    tile.offset = reserve(stage_bytes_, lay_out(tile, task_.is_stem() ? kOctet : tiling_.inputs));
    if (task_.is_stem()) tile.octet_pitch = tile.slot_pitch;
    if (task_.input_is_pending) plan_coefficients<2>(tile);
  }

  void plan_gradient() {
    OperandTile& tile = plan_.gradient;
    tile.window = plan_window(gradient_span_of(task_));
    const int bytes = lay_out(tile, tiling_.outputs);
    tile.offset = reserve(stage_bytes_, bytes);
    if (!task_.gradient_has_raw) return;
    tile.raw_distance = reserve(stage_bytes_, bytes) - tile.offset;
    plan_coefficients<3>(tile);
  }

  int input_tap_offset(int tap) const {
    const int columns = plan_.layout.taps / axes_.h.kernel;
    return slot_at(plan_.input.window, tap / columns, tap % columns) * plan_.input.slot_pitch;
  }

  void add_tap(int tap, int source_offset) {
    tap_offsets_.push_back(source_offset);
    plan_.correlation.taps.push_back(tap);
  }

  void add_backward_phase(Extent phase) {
    Correlation& correlation = plan_.correlation;
    const Window& window = plan_.gradient.window;
    const int first_tap = correlation.taps.size;
    for (int tap = 0; tap < plan_.layout.taps; ++tap) {
      const int row = tap / axes_.w.kernel;
      const int column = tap % axes_.w.kernel;
      if (!axes_.h.connects(phase.h, row) || !axes_.w.connects(phase.w, column)) continue;
      const int slot = slot_at(window, axes_.h.reach(phase.h, row) - window.origin.h,
                               axes_.w.reach(phase.w, column) - window.origin.w);
      add_tap(tap, slot * plan_.gradient.slot_pitch);
    }
    correlation.phases.push_back({first_tap, correlation.taps.size, phase});
  }

  void plan_correlation() {
    Correlation& correlation = plan_.correlation;
    correlation.warps = tiling_.correlation;
    correlation.columns = task_.is_forward() ? tiling_.outputs : tiling_.inputs;
    correlation.depth = depth();
    correlation.chunk = chunk();
    const int rows = correlation.warps.rows * tiling_.kernel.correlation.rows * kFragmentSide;
    correlation.coefficients =
        reserve(fixed_bytes_, correlation.columns / kOctet * sizeof(Coefficients<2>));
    if (task_.is_forward()) {
      for (int tap = 0; tap < plan_.layout.taps; ++tap) {
        add_tap(tap, input_tap_offset(tap));
      }
      correlation.phases.push_back({.end_tap = plan_.layout.taps});
    } else {
      for (int phase = 0; phase < axes_.h.stride * axes_.w.stride; ++phase) {
        add_backward_phase({phase / axes_.w.stride, phase % axes_.w.stride});
      }
    }
    correlation.result =
        plan_window(task_.is_forward() ? output_span : phase_span, rows, correlation.phases.size);
    if (plan_.schedule.chunks > 1) plan_.schedule.rounds = correlation.phases.size;
    plan_weights();
  }

  void plan_weights() {
    const Correlation& correlation = plan_.correlation;
    const bool is_kept = tiling_.keeps_weights;
    int taps = is_kept ? correlation.taps.size : 0;
    for (const Phase& phase : correlation.phases) {
      taps = std::max(taps, phase.end_tap - phase.first_tap);
    }
    const int held_depth = is_kept ? depth() : chunk();
    const int inputs = task_.is_forward() ? held_depth : correlation.columns;
    const int outputs = task_.is_forward() ? correlation.columns : held_depth;
    const int row_threads = std::min(threads(), taps * inputs / kOctet);
    // An odd number of packets, so that eight rows lie in different banks.
    const int pitch = taps * inputs * element_ + kPacketBytes;
    plan_.correlation.weights = {.is_kept = is_kept,
                                 .outputs = outputs,
                                 .input_octets = Divisor::of(inputs / kOctet),
                                 .row_threads = Divisor::of(row_threads),
                                 .row_step = threads() / row_threads,
                                 .pitch = pitch,
                                 .offset = reserve(is_kept ? fixed_bytes_ : stage_bytes_,
                                                   static_cast<size_t>(outputs) * pitch)};
    for (const Phase& phase : correlation.phases) add_terms(phase, inputs * element_);
  }

  void add_terms(const Phase& phase, int tap_pitch) {
    const OperandTile& source = task_.is_forward() ? plan_.input : plan_.gradient;
    const WeightTile& weights = plan_.correlation.weights;
    const int depth_pitch = task_.is_forward() ? element_ : weights.pitch;
    const int first_held = weights.is_kept ? 0 : phase.first_tap;
    for (int depth = 0; depth < chunk(); depth += kTermBytes / element_) {
      for (int tap = phase.first_tap; tap < phase.end_tap; ++tap) {
        plan_.correlation.terms.push_back(
            {.source = tap_offsets_.items[tap] + depth / kOctet * source.octet_pitch,
             .weight = (tap - first_held) * tap_pitch + depth * depth_pitch});
      }
    }
  }

  void plan_outer_product() {
    const Window& window = plan_.gradient.window;
    const size_t table_bytes = plan_.schedule.tile_pixels * sizeof(int);
    plan_.output_slices = ceil_div(task_.problem.outputs, tiling_.outputs);
    plan_.outer = {.warps = tiling_.outer,
                   .shape = tiling_.kernel.outer,
                   .outputs = tiling_.outputs,
                   .inputs = tiling_.inputs,
                   .units_per_tap = Divisor::of(tiling_.inputs / kFragmentSide),
                   .units = plan_.layout.taps * tiling_.inputs / kFragmentSide,
                   .input_table = reserve(fixed_bytes_, table_bytes),
                   .gradient_table = reserve(fixed_bytes_, table_bytes),
                   .gradient_center = slot_at(window, -window.origin.h, -window.origin.w)};
    for (int tap = 0; tap < plan_.layout.taps; ++tap) {
      plan_.outer.tap_offsets[tap] = input_tap_offset(tap);
    }
  }

  /// At the end, warps add up their sums where the stages were.
  int exchange_bytes() const {
    const int channel_sums = 2 * plan_.correlation.warps.rows * plan_.correlation.columns;
    const int weight_sums =
        plan_.outer.warps.depth / 2 * plan_.outer.block_fragments() * kFragmentSide * kFragmentSide;
    return std::max(channel_sums, weight_sums) * static_cast<int>(sizeof(float));
  }

  ConvTask task_;
  ConvTiling tiling_;
  Axes axes_;
  int element_;
  ConvPlan plan_;
  InlineList<int, kMostTaps> tap_offsets_;
  int fixed_bytes_ = 0;
  int stage_bytes_ = 0;
};

}  // namespace

Divisor Divisor::of(int value) {
  const auto shift = static_cast<unsigned>(std::bit_width(static_cast<unsigned>(value - 1)));
  const uint64_t excess = (uint64_t{1} << shift) - value;
  return {value, static_cast<uint32_t>((excess << 32U) / value + 1), static_cast<int>(shift)};
}

Box grid_of(const ConvTask& task) {
  const auto side = [&](const Axis& axis) {
    const int outputs = task.stages_input() ? axis.output : 0;
    const bool has_phases = task.correlates() && !task.is_forward();
    return std::max(outputs, has_phases ? ceil_div(axis.input, axis.stride) : 0);
  };
  const Axes axes = axes_of(task);
  return {axes.images, side(axes.h), side(axes.w)};
}

WeightLayout weight_layout_of(const ConvTask& task) {
  const auto& [geometry, input, outputs, dtype] = task.problem;
  const Shape stored{outputs, geometry.kernel.h, geometry.kernel.w, input.c};
  if (!task.is_stem()) return {.stored = stored, .taps = geometry.taps(), .inputs = input.c};
  const int lead = geometry.padding.w % 2;
  return {.stored = stored,
          .taps = stored.h,
          .inputs = round_up(4 * (lead + stored.w), kFragmentSide),
          .is_stem = true,
          .lead = lead};
}

int staged_pixels(const ConvTask& task, Box tile) {
  const Axes axes = axes_of(task);
  const Box reach{tile.n, tile.h * axes.h.stride + axes.h.kernel,
                  tile.w * axes.w.stride + axes.w.kernel};
  if (std::max({reach.n, reach.h, reach.w / 4}) >= Window::kSideLimit) return 0;
  const auto pixels = [&](SpanOf span_of) {
    return tile.n * span_of(axes.h, tile.h).size * span_of(axes.w, tile.w).size;
  };
  return (task.stages_input() ? pixels(input_span) : 0) +
         (task.is_forward() ? 0 : pixels(gradient_span_of(task)));
}

ConvPlan make_plan(const ConvTask& task, const ConvTiling& tiling) {
  return Planner(task, tiling).plan();
}

}  // namespace rankfold::cuda
