// Lists the tilings of a task: for each compiled kernel, the arrangements of its warps, the depths
// of its pipeline and the numbers of blocks that fit.
#include "kernels/cuda/conv_tiling.h"

#include <algorithm>
#include <limits>
#include <map>

#include "kernels/cuda/conv_plan.h"

namespace rankfold::cuda {
namespace {

constexpr int kWarpCounts[] = {1, 2, 3, 4, 5, 6, 8, 10, 12, 16};
constexpr int kMostStages = 4;
/// Bounds the tables with an entry for each of a block's tiles.
constexpr int kMostTurns = 64;
/// Half of CUDA's limit, as the count is rounded up to whole waves.
constexpr int kMostWorkers = 32768;
/// The hardware keeps this much of a multiprocessor's shared memory for each block.
constexpr int kReservedBytes = 1024;

/// Whether slices of this size cover `channels` without much more padding than the smallest,
/// `granule`, would add.
bool is_snug(int channels, int slice, int granule) {
  return 4 * round_up(channels, slice) <= 5 * round_up(channels, granule);
}

class Search {
 public:
  Search(const ConvTask& task, Cuda on)
      : task_(task), on_(on), grid_(grid_of(task)), layout_(weight_layout_of(task)) {}

  std::vector<ConvTiling> tilings() {
    for (const ConvKernel& kernel : kConvKernels) {
      if (kernel.pass != task_.pass || kernel.dtype != task_.problem.dtype ||
          kernel.regularity != task_.regularity)
        continue;
      if (task_.correlates()) {
        vary_correlation({.kernel = kernel});
      } else {
        vary_outer_product({.kernel = kernel});
      }
    }
    return std::move(found_);
  }

 private:
  /// The box of at most `capacity` pixels with the least padding and halo.
  Box find_tile(int capacity) const {
    Box best{.n = 0};
    double least = std::numeric_limits<double>::infinity();
    for (int w = 1; w <= std::min(capacity, round_up(grid_.w, kFragmentSide)); ++w) {
      for (int h = 1; h <= std::min(capacity / w, grid_.h); ++h) {
        const Box tile{std::min(capacity / (h * w), grid_.n), h, w};
        const int staged = staged_pixels(task_, tile);
        if (staged == 0 || (task_.sums_weights() && tile.count() % kFragmentSide != 0)) continue;
        // Eight pixels that straddle two rows conflict in their banks, and short rows waste DRAM
        // bursts.
        const double conflicts = w % 8 == 0 || grid_.h == 1 ? 0 : 2.0 / w;
        const double work =
            tile_count(tile) * (capacity * (2 + conflicts) + staged + 2.0 * tile.n * h);
        if (work < least) {
          least = work;
          best = tile;
        }
      }
    }
    return best;
  }

  Box tile_for(int capacity) {
    if (!tiles_.contains(capacity)) tiles_[capacity] = find_tile(capacity);
    return tiles_[capacity];
  }

  void vary_correlation(ConvTiling tiling) {
    const WarpShape shape = tiling.kernel.correlation;
    const int warp_columns = shape.columns * kFragmentSide;
    const int channels = task_.is_forward() ? task_.problem.outputs : layout_.inputs;
    for (const int columns : kWarpCounts) {
      if (!is_snug(channels, columns * warp_columns, warp_columns)) continue;
      (task_.is_forward() ? tiling.outputs : tiling.inputs) = columns * warp_columns;
      for (const int rows : kWarpCounts) {
        if (rows * columns > tiling.kernel.resident_warps) break;
        tiling.correlation = {rows, columns};
        tiling.tile = tile_for(rows * shape.rows * kFragmentSide);
        if (task_.sums_weights()) {
          add_outer_product(tiling);
        } else {
          vary_chunk(tiling);
        }
      }
    }
  }

  void vary_chunk(ConvTiling tiling) {
    const int granule = kTermBytes / size_of(task_.problem.dtype);
    const int depth =
        round_up(task_.is_forward() ? layout_.inputs : task_.problem.outputs, granule);
    for (const int granules : kWarpCounts) {
      const int chunk = granules * granule;
      if (chunk > depth || !is_snug(depth, chunk, granule)) continue;
      if (task_.is_stem() && chunk != depth) continue;
      if (granules * layout_.taps > kMostTerms) break;
      (task_.is_forward() ? tiling.inputs : tiling.outputs) = chunk;
      tiling.keeps_weights = true;
      const size_t before = found_.size();
      vary_blocks(tiling);
      tiling.keeps_weights = false;
      if (chunk < depth && (layout_.taps > 1 || found_.size() == before)) vary_blocks(tiling);
    }
  }

  /// The warps that hold a block's weight gradient once.
  WarpGrid team_for(const ConvTiling& tiling) const {
    const WarpShape shape = tiling.kernel.outer;
    return {tiling.outputs / (shape.rows * kFragmentSide),
            ceil_div(layout_.taps * tiling.inputs / kFragmentSide, shape.columns)};
  }

  void add_outer_product(ConvTiling tiling) {
    tiling.outputs = round_up(task_.problem.outputs, tiling.kernel.outer.rows * kFragmentSide);
    if (tiling.outputs / kFragmentSide * layout_.taps > kMostTerms) return;
    tiling.keeps_weights = true;
    tiling.outer = team_for(tiling);
    if (tiling.outer.count() > tiling.kernel.resident_warps) return;
    tiling.outer.depth = std::max(1, tiling.correlation.count() / tiling.outer.count());
    vary_blocks(tiling);
  }

  void vary_outer_product(ConvTiling tiling) {
    const int warp_outputs = tiling.kernel.outer.rows * kFragmentSide;
    for (const int rows : kWarpCounts) {
      tiling.outputs = rows * warp_outputs;
      if (!is_snug(task_.problem.outputs, tiling.outputs, warp_outputs)) continue;
      for (const int groups : kWarpCounts) {
        tiling.inputs = groups * kFragmentSide;
        if (!is_snug(layout_.inputs, tiling.inputs, kFragmentSide)) continue;
        if (task_.is_stem() && tiling.inputs != layout_.inputs) continue;
        tiling.outer = team_for(tiling);
        vary_teams(tiling);
      }
    }
  }

  void vary_teams(ConvTiling tiling) {
    for (; tiling.outer.count() <= tiling.kernel.resident_warps; tiling.outer.depth *= 2) {
      for (const int capacity : {16, 64, 80, 128, 160, 256, 320, 512}) {
        tiling.tile = tile_for(capacity);
        if (tiling.tile.count() >= tiling.outer.depth * kFragmentSide) vary_blocks(tiling);
      }
    }
  }

  int tile_count(Box tile) const {
    return ceil_div(grid_.n, tile.n) * ceil_div(grid_.h, tile.h) * ceil_div(grid_.w, tile.w);
  }

  void vary_blocks(ConvTiling tiling) {
    if (tiling.tile.count() == 0) return;
    const int tiles = tile_count(tiling.tile);
    const int least_workers = ceil_div(tiles, kMostTurns);
    if (least_workers > kMostWorkers) return;
    for (tiling.stages = 2; tiling.stages <= kMostStages; ++tiling.stages) {
      // No later choice of workers takes more shared memory than this one.
      tiling.workers = least_workers;
      const ConvPlan plan = make_plan(task_, tiling);
      if (std::max(plan.input.octets.value, plan.gradient.octets.value) > 32 * plan.warps) return;
      const int resident = resident_blocks(plan, on_);
      if (resident == 0) return;
      const auto add = [&](int blocks) {
        const int wave = std::max(1, blocks / (plan.column_slices * plan.output_slices));
        const int turns = ceil_div(tiles, round_up(least_workers, wave));
        tiling.workers = ceil_div(tiles, turns);
        found_.push_back(tiling);
      };
      add(resident * on_.multiprocessors);
      // Fewer workers leave fewer partial weight gradients.
      if (task_.sums_weights()) add(resident * on_.multiprocessors / 2);
    }
  }

  ConvTask task_;
  Cuda on_;
  Box grid_;
  WeightLayout layout_;
  std::map<int, Box> tiles_;
  std::vector<ConvTiling> found_;
};

}  // namespace

int resident_blocks(const ConvPlan& plan, Cuda on) {
  const int capacity = static_cast<int>(on.shared_memory_limit) + kReservedBytes;
  return std::min(plan.kernel.resident_warps / plan.warps,
                  capacity / (plan.shared_bytes + kReservedBytes));
}

std::vector<ConvTiling> tilings_for(const ConvTask& task, Cuda on) {
  return Search(task, on).tilings();
}

std::optional<ConvTiling> best_tiling(const ConvTask& task, Cuda on) {
  std::optional<ConvTiling> best;
  double least = std::numeric_limits<double>::infinity();
  for (const ConvTiling& tiling : tilings_for(task, on)) {
    const double cycles = estimated_cycles(task, tiling, on);
    if (cycles < least) {
      least = cycles;
      best = tiling;
    }
  }
  return best;
}

}  // namespace rankfold::cuda
