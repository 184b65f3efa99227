// Runs the sweeps of kernels/cpu/conv_plan.h. For each block, a task loads the source's halo tile
// once, and then multiplies it both ways while it is in cache. Nothing here knows the instruction
// set: tiles, transforms and products each choose theirs.
#include "kernels/conv.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/cpu/conv_weights.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/winograd.h"
#include "kernels/norm.h"

namespace rankfold {
namespace cpu {
namespace {

using winograd::kPatch;
using winograd::kPositions;

/// Hands out consecutive arrays of scratch space, or only counts them if there is none.
class Carver {
 public:
  explicit Carver(void* scratch) : scratch_(static_cast<std::byte*>(scratch)) {}

  template <class T = float>
  T* take(int64_t count) {
    // Two cache lines, which is what a prefetcher would take from a neighbouring thread.
    constexpr size_t kAlignment = 128;
    const size_t start = std::exchange(used_, used_ + round_up(count * sizeof(T), kAlignment));
    return scratch_ == nullptr ? nullptr : reinterpret_cast<T*>(scratch_ + start);
  }

  size_t used() const { return used_; }

 private:
  std::byte* scratch_;
  size_t used_ = 0;
};

/// A stack of Winograd planes for one block. Planes lie an odd number of cache lines apart, so that
/// the 36 accesses of a transform fall into different sets.
winograd::Planes take_planes(Carver& carver, const ConvPlan& plan, int pitch) {
  constexpr int kLine = 16;
  const int floats = plan.block.volume() / (kPatch * kPatch) * pitch;
  const int plane_pitch = (ceil_div(floats, kLine) | 1) * kLine;
  return {carver.take(int64_t{kPositions} * plane_pitch), pitch, plane_pitch};
}

/// What each thread has to itself.
struct Workspace {
  Workspace(const ConvPlan& plan, Carver& carver) {
    const Box halo = plan.sweep.source_box(plan.block);
    const int64_t source_floats = int64_t{halo.volume()} * plan.source_pitch;
    const int64_t target_floats = int64_t{plan.block.volume()} * plan.target_pitch;
    points = carver.take<int32_t>(plan.block.volume());
    if (plan.method == ConvMethod::kWinograd) {
      // The halo tile is spent once it is transformed.
      target = carver.take(std::max(source_floats, target_floats));
      source = Tile::dense(target, plan.source_pitch, halo);
      source_planes = take_planes(carver, plan, plan.source_pitch);
      target_planes = take_planes(carver, plan, plan.target_pitch);
      if (plan.sweep.makes_weight_gradient) {
        gradient_planes =
            carver.take(weight_layout(plan).panel_floats() * plan.slice_width / plan.panel_width);
      }
      return;
    }
    source = Tile::dense(carver.take(source_floats), plan.source_pitch, halo);
    target = carver.take(target_floats);
    if (plan.method == ConvMethod::kPaired) {
      channel_pairs = carver.take(source_floats / 2);
      pixel_pairs = carver.take(source_floats);
      partner_pairs = carver.take(target_floats);
    }
  }

  Tile source;
  /// Holds the partner, and then the target.
  float* target = nullptr;
  /// For each point of the block, the offset of its halo, or of its row in a plane.
  int32_t* points = nullptr;

  float* channel_pairs = nullptr;
  float* pixel_pairs = nullptr;
  float* partner_pairs = nullptr;

  winograd::Planes source_planes;
  winograd::Planes target_planes;
  float* gradient_planes = nullptr;
};

/// All the scratch space of a sweep.
struct Scratch {
  Scratch(const ConvPlan& plan, Cpu on, void* scratch) {
    const Sweep& sweep = plan.sweep;
    Carver carver(scratch);
    taps = carver.take<int32_t>(sweep.taps.size * sweep.source.c);
    paired_taps = carver.take<int32_t>(sweep.taps.size * sweep.source.c);
    sums = {carver.take(2 * plan.parts * sweep.target.c), plan.parts, sweep.target.c};
    if (sweep.makes_target)
      weights = carver.take(weight_layout(plan).panel_floats() * plan.panels());
    if (sweep.makes_weight_gradient) {
      gradients = carver.take(gradient_layout(plan).panel_floats() * plan.panels() * plan.parts);
    }
    Carver counter(nullptr);
    [[maybe_unused]] const Workspace measured(plan, counter);
    workspace_bytes = counter.used();
    workspaces = carver.take<std::byte>(static_cast<int64_t>(workspace_bytes) * on.threads);
    bytes = carver.used();
  }

  Workspace workspace(const ConvPlan& plan, int thread) const {
    Carver carver(workspaces + thread * workspace_bytes);
    return {plan, carver};
  }

  /// For each tap and then each source channel, or pair of them: its offset within a halo.
  int32_t* taps = nullptr;
  int32_t* paired_taps = nullptr;
  PartialSums sums;
  float* weights = nullptr;
  float* gradients = nullptr;
  std::byte* workspaces = nullptr;
  size_t workspace_bytes = 0;
  size_t bytes = 0;
};

void list_taps(const ConvPlan& plan, const Scratch& scratch) {
  const Sweep& sweep = plan.sweep;
  const Tile halo = Tile::dense(nullptr, plan.source_pitch, sweep.source_box(plan.block));
  const int pairs = ceil_div(sweep.source.c, 2);
  for (int index = 0; index < sweep.taps.size; ++index) {
    const Extent shift = sweep.taps.items[index].shift;
    const int offset = halo.offset(0, shift.h, shift.w);
    int32_t* channels = scratch.taps + index * sweep.source.c;
    std::iota(channels, channels + sweep.source.c, offset);
    int32_t* channel_pairs = scratch.paired_taps + index * pairs;
    std::iota(channel_pairs, channel_pairs + pairs, offset / 2);
  }
}

/// The tensors of a sweep. Exactly one of the operations is given.
struct Operands {
  const ConvForward* forward = nullptr;
  const ConvBackward* backward = nullptr;

  void load(bool is_input, const Window& window, const Tile& tile) const {
    if (!is_input) return load_gradient(backward->output_gradient, window, tile);
    load_values(forward != nullptr ? forward->input : backward->input, window, tile);
  }

  void store(const Window& window, const Tile& tile, SumRows sums) const {
    if (forward != nullptr) return store_output(*forward, window, tile, sums);
    store_gradient(*backward, window, tile, sums);
  }
};

/// One part, for one slice.
class Task {
 public:
  Task(const ConvPlan& plan, const Operands& operands, const Scratch& scratch, int task, int thread)
      : plan_(plan),
        sweep_(plan.sweep),
        operands_(operands),
        scratch_(scratch),
        own_(scratch.workspace(plan, thread)),
        part_(task % plan.parts),
        channels_(ChannelRange{0, plan.slice_width}
                      .shifted(task / plan.parts * plan.slice_width)
                      .intersect({0, sweep_.target.c})),
        first_panel_(channels_.begin / plan.panel_width),
        sums_{scratch.sums.plain(part_), scratch.sums.times_raw(part_)} {}

  void run() {
    std::fill(sums_.plain + channels_.begin, sums_.plain + channels_.end, 0.0F);
    std::fill(sums_.times_raw + channels_.begin, sums_.times_raw + channels_.end, 0.0F);
    const int64_t blocks = plan_.blocks().volume();
    const auto begin = static_cast<int>(blocks * part_ / plan_.parts);
    const auto end = static_cast<int>(blocks * (part_ + 1) / plan_.parts);
    const bool is_winograd = plan_.method == ConvMethod::kWinograd;
    for (int index = begin; index < end; ++index) {
      const Block block = block_at(index, index > begin);
      operands_.load(sweep_.direction == Direction::kForward, source_window(block), own_.source);
      is_winograd ? run_winograd(block) : run_direct(block);
    }
    if (is_winograd && sweep_.makes_weight_gradient) restore_weight_gradient();
  }

 private:
  struct Block {
    Box origin;
    Box size;
    /// Whether the part has a weight gradient already.
    bool accumulates = false;
  };

  Block block_at(int index, bool accumulates) const {
    const Box blocks = plan_.blocks();
    const Box& most = plan_.block;
    const Box origin{index / (blocks.h * blocks.w) * most.n, index / blocks.w % blocks.h * most.h,
                     index % blocks.w * most.w};
    const int unit = plan_.method == ConvMethod::kWinograd ? kPatch : 1;
    const Box size{std::min(most.n, sweep_.grid.n - origin.n),
                   std::min(most.h, round_up(sweep_.grid.h - origin.h, unit)),
                   std::min(most.w, round_up(sweep_.grid.w - origin.w, unit))};
    return {origin, size, accumulates};
  }

  Window source_window(const Block& block) const {
    return {.picture = {sweep_.source.h, sweep_.source.w},
            .origin = {block.origin.n, sweep_.halo_origin.h + block.origin.h * sweep_.source_step.h,
                       sweep_.halo_origin.w + block.origin.w * sweep_.source_step.w},
            .size = sweep_.source_box(block.size),
            .channels = {0, sweep_.source.c}};
  }

  Window target_window(const Block& block, const Phase& phase) const {
    return {.picture = {sweep_.target.h, sweep_.target.w},
            .origin = {block.origin.n, phase.first.h + block.origin.h * sweep_.target_step.h,
                       phase.first.w + block.origin.w * sweep_.target_step.w},
            .size = block.size,
            .step = sweep_.target_step,
            .channels = channels_};
  }

  Tile target_tile(const Block& block) const {
    return Tile::dense(own_.target, plan_.target_pitch, block.size);
  }

  void load_partner(const Block& block, const Phase& phase) const {
    operands_.load(sweep_.direction == Direction::kBackward, target_window(block, phase),
                   target_tile(block));
  }

  void store_target(const Block& block, const Phase& phase) const {
    operands_.store(target_window(block, phase), target_tile(block), sums_);
  }

  /// A tile or plane with the target's channels, as a matrix with a row for each pixel or patch.
  PanelMatrix by_rows(float* data) const { return {data, plan_.target_pitch, plan_.panel_width}; }

  PanelMatrix weights(int plane) const {
    return weight_layout(plan_).matrix(scratch_.weights, first_panel_, plane);
  }

  PanelMatrix weight_gradient(int plane) const {
    return gradient_layout(plan_).matrix(scratch_.gradients, part_ * plan_.panels() + first_panel_,
                                         plane);
  }

  void multiply(Gemm gemm) const {
    gemm.columns = channels_.size();
    gemm.panel_width = plan_.panel_width;
    gemm.paired = plan_.method == ConvMethod::kPaired;
    cpu::multiply(gemm);
  }

  /// Lists where the halos of a box of points start, in a source tile with pixels of `pitch`.
  const int32_t* list_points(Box box, int pitch) const {
    Tile tile = own_.source;
    tile.pitch = pitch;
    int32_t* next = own_.points;
    for (int image = 0; image < box.n; ++image) {
      for (int y = 0; y < box.h; ++y) {
        const int start = tile.offset(image, y * sweep_.source_step.h, 0);
        const int step = tile.offset(0, 0, sweep_.source_step.w);
        for (int x = 0; x < box.w; ++x) *next++ = start + x * step;
      }
    }
    return own_.points;
  }

  void run_direct(const Block& block) const {
    if (plan_.method == ConvMethod::kPaired) pair_source(block);
    for (const Phase& phase : sweep_.phases) {
      if (sweep_.makes_weight_gradient && phase.taps > 0) {
        load_partner(block, phase);
        multiply_by_partner(block, phase);
      }
      if (sweep_.makes_target) {
        multiply_by_weights(block, phase);
        store_target(block, phase);
      }
    }
  }

  /// A pair must lie along the depth of its product. For the target that is two channels. For the
  /// weight gradient it is two points: one from each half of a row of the block.
  void pair_source(const Block& block) const {
    const Tile& tile = own_.source;
    const Box box = sweep_.source_box(block.size);
    const Box half = left_half(block.size);
    for (int image = 0; image < box.n; ++image) {
      const int start = tile.offset(image, 0, 0);
      if (sweep_.makes_target) {
        pair_neighbours({tile.data + start, box.h * tile.row_pixels, sweep_.source.c, tile.pitch},
                        own_.channel_pairs + start / 2);
      }
      if (sweep_.makes_weight_gradient) {
        pair_distant({tile.data + start, box.h, box.w * tile.pitch, tile.offset(0, 1, 0)},
                     sweep_.source_box(half).w * tile.pitch,
                     half.w * sweep_.source_step.w * tile.pitch, own_.pixel_pairs + start);
      }
    }
  }

  static Box left_half(Box box) { return {box.n, box.h, ceil_div(box.w, 2)}; }

  void multiply_by_weights(const Block& block, const Phase& phase) const {
    const bool paired = plan_.method == ConvMethod::kPaired;
    const int depth = weight_layout(plan_).depth;
    multiply({.left = {paired ? own_.channel_pairs : own_.source.data,
                       list_points(block.size, plan_.source_pitch / (paired ? 2 : 1)),
                       (paired ? scratch_.paired_taps : scratch_.taps) + phase.first_tap * depth},
              .right = weights(phase.first_tap),
              .result = by_rows(own_.target),
              .rows = block.size.volume(),
              .depth = phase.taps * depth});
  }

  void multiply_by_partner(const Block& block, const Phase& phase) const {
    const bool paired = plan_.method == ConvMethod::kPaired;
    const Box points = paired ? left_half(block.size) : block.size;
    if (paired) {
      const int row = block.size.w * plan_.target_pitch;
      const int half_row = points.w * plan_.target_pitch;
      for (int y = 0; y < points.n * points.h; ++y) {
        pair_distant({own_.target + y * row, 1, row, row}, half_row, half_row,
                     own_.partner_pairs + y * half_row);
      }
    }
    multiply({.left = {paired ? own_.pixel_pairs : own_.source.data,
                       scratch_.taps + phase.first_tap * sweep_.source.c,
                       list_points(points, plan_.source_pitch)},
              .right = by_rows(paired ? own_.partner_pairs : own_.target),
              .result = weight_gradient(phase.first_tap),
              .rows = phase.taps * sweep_.source.c,
              .depth = points.volume(),
              .accumulates = block.accumulates});
  }

  void run_winograd(const Block& block) const {
    const Phase& phase = sweep_.phases.items[0];
    const Box count{block.size.n, block.size.h / kPatch, block.size.w / kPatch};
    const winograd::Patches target{target_tile(block), count, channels_.size()};
    winograd::transform_inputs({own_.source, count, sweep_.source.c}, own_.source_planes);
    if (sweep_.makes_weight_gradient) {
      load_partner(block, phase);
      winograd::transform_outputs(target, own_.target_planes);
    }

    const int patches = count.volume();
    for (int patch = 0; patch < patches; ++patch) own_.points[patch] = patch * plan_.source_pitch;
    for (int position = 0; position < kPositions; ++position) {
      // The offsets of the first tap are those of the channels themselves.
      const GatheredMatrix source{own_.source_planes.plane(position), own_.points, scratch_.taps};
      const PanelMatrix plane = by_rows(own_.target_planes.plane(position));
      if (sweep_.makes_weight_gradient) {
        multiply({.left = source.transposed(),
                  .right = plane,
                  .result = weight_layout(plan_).matrix(own_.gradient_planes, 0, position),
                  .rows = sweep_.source.c,
                  .depth = patches,
                  .accumulates = block.accumulates});
      }
      if (sweep_.makes_target) {
        multiply({.left = source,
                  .right = weights(position),
                  .result = plane,
                  .rows = patches,
                  .depth = sweep_.source.c});
      }
    }

    if (sweep_.makes_target) {
      winograd::restore_outputs(own_.target_planes, target);
      store_target(block, phase);
    }
  }

  /// Here rather than after the parts are added: it leaves a quarter as much to send to memory.
  void restore_weight_gradient() const {
    const PackedLayout layout = weight_layout(plan_);
    const PanelMatrix positions = layout.matrix(own_.gradient_planes, 0, 0);
    for (int panel = 0; panel * plan_.panel_width < channels_.size(); ++panel) {
      winograd::restore_weights(
          {.data = positions.at(panel, 0), .plane_pitch = layout.plane_floats()},
          layout.plane_floats(),
          {.data = weight_gradient(0).at(panel, 0), .plane_pitch = layout.plane_floats()});
    }
  }

  const ConvPlan& plan_;
  const Sweep& sweep_;
  const Operands& operands_;
  const Scratch& scratch_;
  Workspace own_;
  int part_;
  ChannelRange channels_;
  int first_panel_;
  SumRows sums_;
};

void sweep(const ConvPlan& plan, const Operands& operands, const View& weight,
           const Scratch& scratch, Cpu on) {
  list_taps(plan, scratch);
  if (plan.sweep.makes_target) pack_weights(plan, weight, scratch.weights, on);
  parallel_for(on, plan.slices() * plan.parts, [&](int64_t task, int thread) {
    Task(plan, operands, scratch, static_cast<int>(task), thread).run();
  });
}

}  // namespace

size_t scratch_bytes(const ConvPlan& plan, Cpu on) { return Scratch(plan, on, nullptr).bytes; }

void run(const ConvForward& op, const ConvPlan& plan, Cpu on) {
  const Scratch scratch(plan, on, op.scratch);
  sweep(plan, {.forward = &op}, op.weight, scratch, on);
  if (op.batch_norm) {
    run(ConcludeStatistics{scratch.sums, op.output.shape.pixels(), op.batch_norm}, on);
  }
}

void run(const ConvBackward& op, const ConvPlan& plan, Cpu on) {
  const Scratch scratch(plan, on, op.scratch);
  sweep(plan, {.backward = &op}, op.weight, scratch, on);
  if (op.weight_gradient != nullptr) {
    add_weight_gradients(plan, scratch.gradients, op.weight_gradient, on);
  }
  run(ConcludeGradient{scratch.sums, op.input_gradient, op.input.norm}, on);
}

}  // namespace cpu

bool fuses_gradients(const ConvProblem& /*problem*/, Cpu /*on*/) { return true; }

size_t scratch_bytes(const ConvForward& op, Cpu on) {
  return cpu::scratch_bytes(cpu::plan_convolution(op, on), on);
}

size_t scratch_bytes(const ConvBackward& op, Cpu on) {
  return cpu::scratch_bytes(cpu::plan_convolution(op, on), on);
}

void run(const ConvForward& op, Cpu on) { cpu::run(op, cpu::plan_convolution(op, on), on); }

void run(const ConvBackward& op, Cpu on) { cpu::run(op, cpu::plan_convolution(op, on), on); }

}  // namespace rankfold
