// How a block walks through its tiles, and finds the pixels of each.
#pragma once

#include "kernels/cuda/conv_plan.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"

namespace rankfold::cuda {

__device__ __forceinline__ int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int thread_count() { return static_cast<int>(blockDim.x); }
__device__ __forceinline__ int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ __forceinline__ int warp_index() { return static_cast<int>(threadIdx.x / kWarpSize); }

/// What all parts of a kernel share.
struct Block {
  const ConvPlan& plan;
  SharedMemory shared;
};

struct Division {
  int quotient;
  int remainder;
};

__device__ __forceinline__ Division divide(int value, const Divisor& by) {
  const auto quotient = static_cast<int>((__umulhi(value, by.multiplier) + value) >> by.shift);
  return {quotient, value - quotient * by.value};
}

/// The image, row and column of the `index`-th item of a box.
__device__ __forceinline__ Box locate(int index, const Divisor& rows, const Divisor& columns) {
  const auto [line, column] = divide(index, columns);
  const auto [image, row] = divide(line, rows);
  return {image, row, column};
}

/// Three fields with a spare bit above each, so that one subtraction compares them all.
__device__ __forceinline__ constexpr uint32_t pack_position(int image, int row, int column) {
  return (static_cast<uint32_t>(image) << 22U) + (row << 12U) + column;
}

inline constexpr uint32_t kSpareBits = 1U << 31U | 1U << 21U | 1U << 11U;

__device__ __forceinline__ SlotEntry entry_of(const Window& window, int slot) {
  auto [image, row, column] = locate(slot, window.rows, window.columns);
  if (window.step.w == 2) {
    const int even_columns = (window.columns.value + 1) / 2;
    column = column < even_columns ? 2 * column : 2 * (column - even_columns) + 1;
  }
  row *= window.spacing.h;
  column *= window.spacing.w;
  return {
      .pixel = (image * window.tensor.h + row) * window.tensor.w + column,
      .position = pack_position(slot < window.pixels ? image : Window::kSideLimit, row, column)};
}

__device__ __forceinline__ WindowPlace place_of(const Window& window, Box tile, Extent shift) {
  const Box& tensor = window.tensor;
  const int image = tile.n * window.advance.n;
  const int row = tile.h * window.advance.h + window.origin.h + shift.h;
  const int column = tile.w * window.advance.w + window.origin.w + shift.w;
  const auto clamped = [](int value, int most) { return min(max(value, 0), most); };
  return {.first_pixel = (image * tensor.h + row) * tensor.w + column,
          .above_begin = kSpareBits - pack_position(0, max(-row, 0), max(-column, 0)),
          .below_end = kSpareBits - pack_position(1, 1, 1) +
                       pack_position(clamped(tensor.n - image, Window::kSideLimit),
                                     clamped(tensor.h - row, Window::kSideLimit),
                                     clamped(tensor.w - column, 4 * Window::kSideLimit))};
}

__device__ __forceinline__ int tile_at(int turn) { return blockIdx.y + turn * gridDim.y; }

/// Does all of a window's divisions, once and spread over the block: the main loop only looks up
/// slots and places. With `phases`, there is a place for each of the correlation's.
__device__ __forceinline__ void tabulate(const Block& block, const Window& window, int phases = 1) {
  const Schedule& schedule = block.plan.schedule;
#pragma unroll 1
  for (int slot = thread_index(); slot < window.slots; slot += thread_count()) {
    block.shared.at<SlotEntry>(window.table, slot) = entry_of(window, slot);
  }
#pragma unroll 1
  for (int turn = thread_index(); turn < schedule.turns; turn += thread_count()) {
    const Box tile = locate(tile_at(turn), schedule.tiles_down, schedule.tiles_across);
#pragma unroll 1
    for (int phase = 0; phase < phases; ++phase) {
      const Extent shift =
          phase == 0 ? Extent{0, 0} : block.plan.correlation.phases.items[phase].offset;
      block.shared.at<WindowPlace>(window.places, turn * phases + phase) =
          place_of(window, tile, shift);
    }
  }
}

/// The slot that the tile's `pixel`-th pixel reads through the first tap.
__device__ __forceinline__ int first_slot(const Schedule& schedule, const Window& window,
                                          int pixel) {
  const auto [image, row, column] = locate(pixel, schedule.tile_rows, schedule.tile_columns);
  return (image * window.rows.value + row * window.step.h) * window.columns.value + column;
}

/// A window at one of its tabulated places.
class PlacedWindow {
 public:
  struct Pixel {
    int index;
    /// False for padding, and past the tensor's edge.
    bool exists;
  };

  __device__ __forceinline__ PlacedWindow(const Block& block, const Window& window, int place)
      : block_(block),
        table_(window.table),
        place_(block.shared.at<WindowPlace>(window.places, place)) {}

  __device__ __forceinline__ Pixel operator[](int slot) const {
    const SlotEntry entry = block_.shared.at<SlotEntry>(table_, slot);
    const uint32_t within =
        (place_.above_begin + entry.position) & (place_.below_end - entry.position);
    return {place_.first_pixel + entry.pixel, (~within & kSpareBits) == 0};
  }

 private:
  const Block& block_;
  int table_;
  WindowPlace place_;
};

struct Step {
  int turn;
  int round;
  int chunk;
  /// The offset of its stage.
  int stage;

  __device__ __forceinline__ void advance(const Schedule& schedule) {
    stage += schedule.stage_bytes;
    if (stage == schedule.first_stage + schedule.stages * schedule.stage_bytes) {
      stage = schedule.first_stage;
    }
    if (++chunk < schedule.chunks) return;
    chunk = 0;
    if (++round < schedule.rounds) return;
    round = 0;
    ++turn;
  }
};

/// Runs the block's steps with one barrier each, fetching `stages - 1` steps ahead.
///
/// `fetch(step)` starts a thread's copies, `prepare(step)` transforms those same octets in place,
/// and `compute(step)` may read the whole stage. `set_up()` runs under the first copies' latency.
/// Windows must have been tabulated; on return, the stages are free for other uses.
template <class SetUp, class Fetch, class Prepare, class Compute>
__device__ __forceinline__ void run_pipeline(const Schedule& schedule, SetUp set_up, Fetch fetch,
                                             Prepare prepare, Compute compute) {
  const int turns = schedule.turns - (tile_at(schedule.turns - 1) < schedule.tiles ? 0 : 1);
  Step current{0, 0, 0, schedule.first_stage};
  Step ahead = current;
  const auto fetch_ahead = [&] {
    if (ahead.turn < turns) fetch(ahead);
    commit_copies();
    ahead.advance(schedule);
  };
  __syncthreads();  // the windows' tables are complete
#pragma unroll 1
  for (int stage = 1; stage < schedule.stages; ++stage) fetch_ahead();
  set_up();
  __syncthreads();  // and so is all that `set_up` wrote

#pragma unroll 1
  for (; current.turn < turns; current.advance(schedule)) {
    wait_for_copies(schedule.stages - 2);
    prepare(current);
    __syncthreads();  // this stage is ready, and nobody still reads the one before
    fetch_ahead();
    compute(current);
  }
  __syncthreads();  // nobody still reads the last stage
}

}  // namespace rankfold::cuda
