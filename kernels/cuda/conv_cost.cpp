// A model of a launch's time, from counts of what a block does for each tile.
#include <algorithm>
#include <cmath>

#include "kernels/cuda/conv_plan.h"

namespace rankfold::cuda {
namespace {

/// A block's work for one tile, summed over its warps.
struct Work {
  double instructions = 0;
  double shared_cycles = 0;
  double product_cycles = 0;
  double bytes = 0;
};

/// Close to the largest term, but more where several compete.
double soft_maximum(std::initializer_list<double> terms) {
  double sum = 0;
  for (const double term : terms) sum += term * term * term;
  return std::cbrt(sum);
}

void add_products(Work& work, WarpShape shape, double steps, bool is_bf16) {
  work.instructions +=
      steps * (is_bf16 ? 2 * shape.fragments() + 2 * (shape.rows + shape.columns) + 6
                       : 140.0 * shape.fragments());
  work.shared_cycles += steps * (is_bf16 ? 4 : 32) * (shape.rows + shape.columns);
  work.product_cycles += steps * (is_bf16 ? 3 : 32) * shape.fragments();
}

void add_operand(Work& work, const ConvPlan& plan, const OperandTile& tile, int tensors,
                 double transform, int element) {
  const double steps = plan.schedule.rounds * plan.schedule.chunks;
  const int slot_step = 32 * plan.warps / tile.octets.value;
  const double turns = steps * plan.warps * ceil_div(tile.window.slots, slot_step);
  const double bytes = steps * tile.window.slots * tile.octets.value * kOctet * element;
  work.instructions += turns * (14 * tensors + transform) + steps * plan.warps * 120;
  work.shared_cycles += bytes / 128 * (tensors + (transform > 0 ? tensors + 1 : 0));
  work.bytes += bytes * tensors;
}

}  // namespace

double estimated_cycles(const ConvTask& task, const ConvTiling& tiling, Cuda on) {
  const ConvPlan plan = make_plan(task, tiling);
  const Correlation& correlation = plan.correlation;
  const int element = size_of(task.problem.dtype);
  const bool is_bf16 = element == 2;
  Work work;
  double once_bytes = 0;
  if (task.stages_input()) {
    add_operand(work, plan, plan.input, 1, task.input_is_pending ? 65 : 0, element);
  }
  if (!task.is_forward()) {
    add_operand(work, plan, plan.gradient, task.gradient_has_raw ? 2 : 1,
                task.gradient_has_raw ? 50 : 0, element);
  }
  if (task.correlates()) {
    add_products(work, plan.kernel.correlation,
                 correlation.warps.count() * correlation.taps.size * correlation.depth / 16.0,
                 is_bf16);
    const double values =
        1.0 * correlation.phases.size * correlation.result.slots * correlation.columns;
    work.instructions +=
        values / 256 * (60 + 70 * task.epilogue_reads) + correlation.phases.size * plan.warps * 60;
    work.bytes += values * element * (1 + task.epilogue_reads);
    const double weight_bytes =
        1.0 * correlation.taps.size * correlation.depth * correlation.columns * element;
    (tiling.keeps_weights ? once_bytes : work.bytes) += weight_bytes;
    if (!tiling.keeps_weights) work.instructions += weight_bytes / 512 * 10;
  }
  if (task.sums_weights()) {
    add_products(work, plan.kernel.outer,
                 plan.outer.warps.rows * plan.outer.warps.columns * tiling.tile.count() / 16.0,
                 is_bf16);
    once_bytes += 2.0 * 1024 * plan.outer.block_fragments();
  }
  const int blocks = plan.column_slices * plan.workers * plan.output_slices;
  const int sharing = ceil_div(blocks, on.multiprocessors);
  const int waves = ceil_div(sharing, resident_blocks(plan, on));
  const int turns = ceil_div(plan.schedule.tiles, plan.workers);
  const int steps = plan.schedule.rounds * plan.schedule.chunks;
  const double latency = (3 * work.instructions + 4 * work.product_cycles) / plan.warps +
                         steps * (100 + 800.0 / (tiling.stages - 1));
  const double tile =
      soft_maximum({sharing * work.instructions / 3, sharing * work.shared_cycles,
                    sharing * work.product_cycles, sharing * work.bytes / 16, waves * latency});
  return 5000 + turns * tile + sharing * once_bytes / 24;
}

}  // namespace rankfold::cuda
