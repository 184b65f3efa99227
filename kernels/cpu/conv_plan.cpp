#include "kernels/cpu/conv_plan.h"

#include <algorithm>
#include <bit>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/winograd.h"

namespace rankfold::cpu {
namespace {

using winograd::kPatch;

/// Pixels so short that pairing or transforming them, a vector at a time, would cost more than it
/// saves.
constexpr int kPictureChannels = 4;

/// One axis of a kernel.
struct Axis {
  int kernel;
  int stride;
  int padding;
  Direction direction;

  int source_step() const { return direction == Direction::kForward ? stride : 1; }
  int target_step() const { return direction == Direction::kForward ? 1 : stride; }

  /// The least and the greatest offset from a point of the grid that any tap reads.
  int first_shift() const {
    return direction == Direction::kForward ? -padding : -((kernel - 1 - padding) / stride);
  }
  int last_shift() const {
    return direction == Direction::kForward ? kernel - 1 - padding : ceil_div(padding, stride);
  }
  int halo() const { return last_shift() - first_shift() + 1; }

  /// The tap that joins a target pixel of `phase` to this place of its halo, if there is one.
  std::optional<int> tap(int phase, int place) const {
    const int shift = first_shift() + place;
    const int index =
        direction == Direction::kForward ? padding + shift : padding + phase - stride * shift;
    return index >= 0 && index < kernel ? std::optional(index) : std::nullopt;
  }
};

void add_phase(Sweep& sweep, const Axis& down, const Axis& across, Extent first) {
  const int first_tap = sweep.taps.size;
  for (int y = 0; y < down.halo(); ++y) {
    for (int x = 0; x < across.halo(); ++x) {
      const auto row = down.tap(first.h, y);
      const auto column = across.tap(first.w, x);
      if (row && column) sweep.taps.push_back({*row * across.kernel + *column, {y, x}});
    }
  }
  sweep.phases.push_back({first, first_tap, sweep.taps.size - first_tap});
}

Sweep make_sweep(const ConvGeometry& geometry, Shape input, int outputs, Direction direction) {
  // Without a halo, rows and images mean nothing, and one long row cuts into the best blocks.
  if (geometry == ConvGeometry::square(1))
    input = {1, 1, static_cast<int>(input.pixels()), input.c};
  const Shape output = geometry.output_shape(input, outputs);
  const Axis down{geometry.kernel.h, geometry.stride.h, geometry.padding.h, direction};
  const Axis across{geometry.kernel.w, geometry.stride.w, geometry.padding.w, direction};
  const Shape target = direction == Direction::kForward ? output : input;
  Sweep sweep{.direction = direction,
              .source = direction == Direction::kForward ? input : output,
              .target = target,
              .grid = {target.n, ceil_div(target.h, down.target_step()),
                       ceil_div(target.w, across.target_step())},
              .source_step = {down.source_step(), across.source_step()},
              .target_step = {down.target_step(), across.target_step()},
              .halo_origin = {down.first_shift(), across.first_shift()},
              .halo = {down.halo(), across.halo()}};
  for (int y = 0; y < sweep.target_step.h; ++y) {
    for (int x = 0; x < sweep.target_step.w; ++x) add_phase(sweep, down, across, {y, x});
  }
  return sweep;
}

Box patches_of(Box grid) { return {grid.n, ceil_div(grid.h, kPatch), ceil_div(grid.w, kPatch)}; }

/// Compares rough counts of cycles, on a core that does two vector multiply-adds in each.
ConvMethod cheapest_method(const ConvGeometry& geometry, const Sweep& sweep, DType dtype,
                           const VectorUnit& unit) {
  if (sweep.source.c <= kPictureChannels) return ConvMethod::kDirect;
  const bool pairs = dtype == DType::kBFloat16 && unit.multiplies_pairs;
  const ConvMethod direct = pairs ? ConvMethod::kPaired : ConvMethod::kDirect;
  const bool is_level_3x3 = geometry.kernel == Extent{3, 3} && geometry.stride == Extent();
  if (!is_level_3x3 && geometry != ConvGeometry::square(3, 2)) return direct;

  // To transform a vector of one patch, and to transform and fetch a vector of one 3x3 kernel.
  constexpr double kPositionCycles = 3.5;
  const int positions = positions_of(sweep.winograd_form());
  constexpr double kKernelCycles = 200;

  const double source_vectors = ceil_div(sweep.source.c, unit.lanes);
  const double target_vectors = sweep.products() * ceil_div(sweep.target.c, unit.lanes);
  const double tap_cycles = 0.5 * sweep.source.c * target_vectors;
  const double direct_cycles =
      static_cast<double>(sweep.grid.volume()) * winograd::kTaps * tap_cycles / (pairs ? 2 : 1);
  const double winograd_cycles =
      patches_of(sweep.grid).volume() *
          (tap_cycles + kPositionCycles * (source_vectors + target_vectors)) * positions +
      kKernelCycles * sweep.source.c * target_vectors;
  return winograd_cycles < direct_cycles ? ConvMethod::kWinograd : direct;
}

/// A box of at most `volume` that cuts `grid` evenly: whole images, or else at most `widest` wide.
Box cut(Box grid, int volume, int widest) {
  const int w = even_share(grid.w, std::min(volume, widest));
  const int h = even_share(grid.h, volume / w);
  const bool is_whole = w == grid.w && h == grid.h;
  return {is_whole ? even_share(grid.n, volume / (h * w)) : 1, h, w};
}

/// Every block passes over all the weights of its slice, which favours large blocks; its tiles
/// should stay in L2, which favours small ones.
Box choose_block(const ConvPlan& plan) {
  const Sweep& sweep = plan.sweep;
  if (plan.method == ConvMethod::kWinograd) {
    // A strided patch has over twice the positions.
    const int widest = sweep.winograd_form() == winograd::Form::kLevel ? 10 : 5;
    const Box patches = cut(patches_of(sweep.grid), 5 * widest, widest);
    return {patches.n, patches.h * kPatch, patches.w * kPatch};
  }
  constexpr int kTileFloats = 32 * 1024;
  const int floats_per_point =
      plan.source_pitch * sweep.source_step.h * sweep.source_step.w + plan.target_pitch;
  const int points = std::clamp(kTileFloats / floats_per_point, 120, 480);
  return cut(sweep.grid, points, sweep.halo.h == 1 ? points : 40);
}

/// A power of two, which most numbers of threads divide.
int choose_parts(const ConvPlan& plan) {
  constexpr int64_t kMostParts = 256;
  int64_t parts = std::min<int64_t>(kMostParts, plan.blocks().volume());
  if (!plan.sweep.makes_weight_gradient) return static_cast<int>(parts);
  // Each part has a weight gradient of its own, which costs a trip to memory and back.
  constexpr int64_t kLeastPoints = 1536;
  constexpr int64_t kMostFloats = 4 << 20;
  const Sweep& sweep = plan.sweep;
  const int64_t weights = int64_t{sweep.taps.size} * sweep.source.c * sweep.target.c;
  parts = std::min({parts, sweep.grid.volume() / kLeastPoints, kMostFloats / weights});
  return static_cast<int>(std::bit_floor<uint64_t>(std::max<int64_t>(1, parts)));
}

/// Each slice loads the source again, so there are only as many as cache or idle threads call for.
void choose_slices(ConvPlan& plan, const VectorUnit& unit, int threads) {
  // The weights of a slice, and their gradient, should stay in a core's share of L3.
  constexpr int64_t kMostFloats = 640 * 1024;
  constexpr int kNarrowest = 64;
  const Sweep& sweep = plan.sweep;
  const int taps = plan.method == ConvMethod::kWinograd ? winograd::kWeightPlanes : sweep.taps.size;
  const auto widest = std::max<int64_t>(kNarrowest, kMostFloats / (taps * sweep.source.c));
  const int vectors = ceil_div(sweep.target.c, unit.lanes);
  int slices = static_cast<int>(ceil_div<int64_t>(sweep.target.c, widest));
  const auto leaves_threads_idle = [&] {
    const int tasks = plan.parts * slices;
    return 5 * tasks < 4 * round_up(tasks, threads);
  };
  // A panel of one vector has a load for each multiply-add.
  while (slices < vectors / 2 && leaves_threads_idle()) ++slices;

  const int slice_vectors = ceil_div(vectors, slices);
  plan.panel_width = even_share(slice_vectors, unit.panel_vectors) * unit.lanes;
  plan.slice_width = round_up(slice_vectors * unit.lanes, plan.panel_width);
}

/// Whole vectors and whole pairs. A walk from pixel to pixel must not keep to a few sets of L1, so
/// long pixels are an odd number of cache lines.
int tile_pitch(int channels, int lanes) {
  constexpr int kLine = 16;
  const int pitch = round_up(channels, std::max(lanes, 2));
  return pitch % (4 * kLine) == 0 ? pitch + kLine : pitch;
}

ConvPlan make_plan(const ConvGeometry& geometry, const Sweep& sweep, DType dtype, Cpu on,
                   std::optional<ConvMethod> method) {
  const VectorUnit unit = vector_unit();
  ConvPlan plan{.sweep = sweep,
                .method = method.value_or(cheapest_method(geometry, sweep, dtype, unit)),
                .lanes = unit.lanes,
                .source_pitch = tile_pitch(sweep.source.c, unit.lanes),
                .target_pitch = tile_pitch(sweep.target.c, unit.lanes)};
  // A direct product reads the source an element at a time.
  if (plan.method == ConvMethod::kDirect && sweep.source.c <= kPictureChannels) {
    plan.source_pitch = kPictureChannels;
  }
  if (plan.method == ConvMethod::kWinograd) {
    // A transposed convolution has its kernel turned by half a turn.
    for (int tap = 0; tap < winograd::kTaps; ++tap) {
      plan.sweep.taps.items[tap] = {
          sweep.direction == Direction::kForward ? tap : winograd::kTaps - 1 - tap, {0, 0}};
    }
  }
  plan.block = choose_block(plan);
  plan.parts = choose_parts(plan);
  choose_slices(plan, unit, on.threads);
  plan.target_pitch = tile_pitch(plan.slice_width, unit.lanes);
  return plan;
}

}  // namespace

ConvPlan plan_convolution(const ConvForward& op, Cpu on, std::optional<ConvMethod> method) {
  Sweep sweep = make_sweep(op.geometry, op.input.raw.shape, op.weight.shape.n, Direction::kForward);
  sweep.makes_target = true;
  return make_plan(op.geometry, sweep, op.weight.dtype, on, method);
}

ConvPlan plan_convolution(const ConvBackward& op, Cpu on, std::optional<ConvMethod> method) {
  const Shape input = op.input.raw.shape;
  const int outputs = op.output_gradient.gradient.shape.c;
  // Vectors run along the target's channels. A weight gradient alone can take either direction,
  // and takes the one that fills more lanes: a picture's 3 channels fill few.
  const int lanes = vector_unit().lanes;
  const bool turns =
      !op.input_gradient && input.c * round_up(outputs, lanes) < outputs * round_up(input.c, lanes);
  Sweep sweep =
      make_sweep(op.geometry, input, outputs, turns ? Direction::kForward : Direction::kBackward);
  sweep.makes_target = static_cast<bool>(op.input_gradient);
  sweep.makes_weight_gradient = op.weight_gradient != nullptr;
  return make_plan(op.geometry, sweep, op.input.raw.dtype, on, method);
}

}  // namespace rankfold::cpu
