// Runs the sweeps of kernels/cpu/conv_plan.h. For each block, a task loads the source's halo tile
// once, and then multiplies it both ways while it is in cache. Nothing here knows the instruction
// set: tiles, transforms and products each choose theirs.
#include "kernels/conv.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/conv_operands.h"
#include "kernels/cpu/conv_scratch.h"
#include "kernels/cpu/conv_weights.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/winograd.h"
#include "kernels/norm.h"

namespace rankfold {
namespace cpu {
namespace {

using winograd::kPatch;
using winograd::kWeightSide;

/// One part, for one slice.
class Task {
 public:
  Task(const ConvPlan& plan, const SweepOperands& operands, const SweepScratch& scratch, int task,
       int thread)
      : plan_(plan),
        sweep_(plan.sweep),
        operands_(operands),
        scratch_(scratch),
        own_(scratch.workspace(thread)),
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
      operands_.load_source(source_window(block), own_.source);
      if (index + 1 < blocks) look_ahead(block, block_at(index + 1, true));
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

  /// Of all phases.
  Window target_window(const Block& block) const {
    Window window = target_window(block, Phase{.first = {0, 0}});
    window.size = sweep_.target_box(block.size);
    window.step = {1, 1};
    return window;
  }

  Tile target_tile(const Window& window) const {
    return Tile::dense(own_.target, plan_.target_pitch, window.size);
  }

  /// Has the products of one block fetch the tensors of the next.
  void look_ahead(const Block& block, const Block& next) {
    const void** end = operands_.list_lines(source_window(next), target_window(next), own_.lines);
    const float products_per_point =
        plan_.method == ConvMethod::kWinograd
            ? static_cast<float>(positions_of(sweep_.winograd_form())) / (kPatch * kPatch)
            : static_cast<float>(sweep_.taps.size);
    const float multiply_adds = products_per_point * block.size.volume() * sweep_.products() *
                                weight_layout(plan_).depth * channels_.size();
    lookahead_ = {own_.lines, end, (end - own_.lines) / multiply_adds};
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

  void multiply(Gemm gemm) {
    gemm.columns = channels_.size();
    gemm.panel_width = plan_.panel_width;
    gemm.paired = plan_.method == ConvMethod::kPaired;
    cpu::multiply(gemm, lookahead_);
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

  void run_direct(const Block& block) {
    if (plan_.method == ConvMethod::kPaired) pair_source(block);
    for (const Phase& phase : sweep_.phases) {
      const Window window = target_window(block, phase);
      if (sweep_.makes_weight_gradient && phase.taps > 0) {
        operands_.load_partner(window, target_tile(window));
        multiply_by_partner(block, phase);
      }
      if (sweep_.makes_target) {
        multiply_by_weights(block, phase);
        operands_.store_target(window, target_tile(window), sums_);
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

  void multiply_by_weights(const Block& block, const Phase& phase) {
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

  void multiply_by_partner(const Block& block, const Phase& phase) {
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

  void run_winograd(const Block& block) {
    const winograd::Form form = sweep_.winograd_form();
    const Box count{block.size.n, block.size.h / kPatch, block.size.w / kPatch};
    const Window window = target_window(block);
    const winograd::Patches target{form, target_tile(window), count, channels_.size()};
    winograd::transform_sources({form, own_.source, count, sweep_.source.c}, own_.source_planes);
    if (sweep_.makes_weight_gradient) {
      operands_.load_partner(window, target.tile);
      winograd::transform_targets(target, own_.target_planes);
    }

    const int patches = count.volume();
    for (int patch = 0; patch < patches; ++patch) own_.points[patch] = patch * plan_.source_pitch;
    for (int weight = 0; weight < winograd::kWeightPlanes; ++weight) {
      const Interval rows = positions_of_weight(form, weight / kWeightSide);
      const Interval columns = positions_of_weight(form, weight % kWeightSide);
      bool accumulates = block.accumulates;
      for (int y = rows.begin; y < rows.end; ++y) {
        for (int x = columns.begin; x < columns.end; ++x) {
          multiply_position(y * side_of(form) + x, weight, patches,
                            std::exchange(accumulates, true));
        }
      }
    }

    if (sweep_.makes_target) {
      winograd::restore_targets(own_.target_planes, target);
      operands_.store_target(window, target.tile, sums_);
    }
  }

  /// The target's plane takes the place of the partner's.
  void multiply_position(int position, int weight, int patches, bool accumulates) {
    const GatheredMatrix source{own_.source_planes.plane(position), own_.points, scratch_.taps};
    const PanelMatrix plane = by_rows(own_.target_planes.plane(position));
    if (sweep_.makes_weight_gradient) {
      multiply({.left = source.transposed(),
                .right = plane,
                .result = weight_layout(plan_).matrix(own_.gradient_planes, 0, weight),
                .rows = sweep_.source.c,
                .depth = patches,
                .accumulates = accumulates});
    }
    if (sweep_.makes_target) {
      multiply({.left = source,
                .right = weights(weight),
                .result = plane,
                .rows = patches,
                .depth = sweep_.source.c});
    }
  }

  /// Here rather than after the parts are added: it leaves a quarter as much to send to memory.
  void restore_weight_gradient() const {
    const PackedLayout layout = weight_layout(plan_);
    const PanelMatrix positions = layout.matrix(own_.gradient_planes, 0, 0);
    for (int panel = 0; panel * plan_.panel_width < channels_.size(); ++panel) {
      winograd::restore_weights(
          sweep_.winograd_form(),
          {.data = positions.at(panel, 0), .plane_pitch = layout.plane_floats()},
          layout.plane_floats(),
          {.data = weight_gradient(0).at(panel, 0), .plane_pitch = layout.plane_floats()});
    }
  }

  const ConvPlan& plan_;
  const Sweep& sweep_;
  const SweepOperands& operands_;
  const SweepScratch& scratch_;
  Workspace own_;
  int part_;
  ChannelRange channels_;
  int first_panel_;
  SumRows sums_;
  Lookahead lookahead_;
};

void sweep(const ConvPlan& plan, const SweepOperands& operands, const View& weight,
           const SweepScratch& scratch, Cpu on) {
  scratch.list_taps();
  if (plan.sweep.makes_target) pack_weights(plan, weight, scratch.weights, on);
  parallel_for(on, plan.slices() * plan.parts, [&](int64_t task, int thread) {
    Task(plan, operands, scratch, static_cast<int>(task), thread).run();
  });
}

}  // namespace

size_t scratch_bytes(const ConvPlan& plan, Cpu on) {
  return SweepScratch(plan, on, nullptr).bytes();
}

void run(const ConvForward& op, const ConvPlan& plan, Cpu on) {
  const SweepScratch scratch(plan, on, op.scratch);
  sweep(plan, SweepOperands(op), op.weight, scratch, on);
  if (op.batch_norm) {
    run(ConcludeStatistics{scratch.sums, op.output.shape.pixels(), op.batch_norm}, on);
  }
}

void run(const ConvBackward& op, const ConvPlan& plan, Cpu on) {
  const SweepScratch scratch(plan, on, op.scratch);
  sweep(plan, SweepOperands(op, plan.sweep.direction), op.weight, scratch, on);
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
