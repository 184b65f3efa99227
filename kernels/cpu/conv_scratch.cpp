#include "kernels/cpu/conv_scratch.h"

#include <numeric>

#include "kernels/cpu/conv_operands.h"
#include "kernels/cpu/conv_weights.h"
#include "kernels/scratch.h"

namespace rankfold::cpu {
namespace {

/// Planes lie an odd number of cache lines apart, so that the accesses of a transform fall into
/// different sets.
winograd::Planes take_planes(const ConvPlan& plan, int pitch, ScratchCarver& carver) {
  constexpr int kLine = 16;
  const int floats = plan.block.volume() / (winograd::kPatch * winograd::kPatch) * pitch;
  const int64_t plane_pitch = (ceil_div(floats, kLine) | 1) * kLine;
  return {carver.take<float>(positions_of(plan.sweep.winograd_form()) * plane_pitch), pitch,
          plane_pitch};
}

Workspace take_workspace(const ConvPlan& plan, ScratchCarver& carver) {
  const Box halo = plan.sweep.source_box(plan.block);
  const int64_t source_floats = int64_t{halo.volume()} * plan.source_pitch;
  Workspace own{.points = carver.take<int32_t>(plan.block.volume()),
                .lines = carver.take<const void*>(SweepOperands::most_lines(plan))};
  if (plan.method == ConvMethod::kWinograd) {
    const int64_t target_floats =
        int64_t{plan.sweep.target_box(plan.block).volume()} * plan.target_pitch;
    // The halo tile is spent once it is transformed.
    own.target = carver.take<float>(std::max(source_floats, target_floats));
    own.source = Tile::dense(own.target, plan.source_pitch, halo);
    own.source_planes = take_planes(plan, plan.source_pitch, carver);
    own.target_planes = take_planes(plan, plan.target_pitch, carver);
    if (plan.sweep.makes_weight_gradient) {
      const int panels = plan.slice_width / plan.panel_width;
      own.gradient_planes = carver.take<float>(weight_layout(plan).panel_floats() * panels);
    }
    return own;
  }
  const int64_t target_floats = int64_t{plan.block.volume()} * plan.target_pitch;
  own.source = Tile::dense(carver.take<float>(source_floats), plan.source_pitch, halo);
  own.target = carver.take<float>(target_floats);
  if (plan.method == ConvMethod::kPaired) {
    own.channel_pairs = carver.take<float>(source_floats / 2);
    own.pixel_pairs = carver.take<float>(source_floats);
    own.partner_pairs = carver.take<float>(target_floats);
  }
  return own;
}

}  // namespace

SweepScratch::SweepScratch(const ConvPlan& plan, Cpu on, void* scratch) : plan_(plan) {
  const Sweep& sweep = plan.sweep;
  ScratchCarver carver(scratch);
  taps = carver.take<int32_t>(sweep.taps.size * sweep.source.c);
  paired_taps = carver.take<int32_t>(sweep.taps.size * sweep.source.c);
  sums = {carver.take<float>(2 * plan.parts * sweep.target.c), plan.parts, sweep.target.c};
  if (sweep.makes_target)
    weights = carver.take<float>(weight_layout(plan).panel_floats() * plan.panels());
  if (sweep.makes_weight_gradient) {
    gradients =
        carver.take<float>(gradient_layout(plan).panel_floats() * plan.panels() * plan.parts);
  }
  ScratchCarver counter(nullptr);
  take_workspace(plan, counter);
  workspace_bytes_ = counter.bytes();
  workspaces_ = carver.take<std::byte>(static_cast<int64_t>(workspace_bytes_) * on.threads);
  bytes_ = carver.bytes();
}

Workspace SweepScratch::workspace(int thread) const {
  ScratchCarver carver(workspaces_ + thread * workspace_bytes_);
  return take_workspace(plan_, carver);
}

void SweepScratch::list_taps() const {
  const Sweep& sweep = plan_.sweep;
  const Tile halo = Tile::dense(nullptr, plan_.source_pitch, sweep.source_box(plan_.block));
  const int channels = sweep.source.c;
  const int pairs = ceil_div(channels, 2);
  for (int index = 0; index < sweep.taps.size; ++index) {
    const Extent shift = sweep.taps.items[index].shift;
    const int offset = halo.offset(0, shift.h, shift.w);
    std::iota(taps + index * channels, taps + (index + 1) * channels, offset);
    std::iota(paired_taps + index * pairs, paired_taps + (index + 1) * pairs, offset / 2);
  }
}

}  // namespace rankfold::cpu
