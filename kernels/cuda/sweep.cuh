// The loop of the kernels that memory limits.
//
// A thread keeps its `Lanes` for life, so per-channel parameters and sums stay in registers. Along
// x, threads and blocks go across the channels; along y, a block owns one part of the pixels and
// its rows of threads take turns. There are only as many parts as fill the card once.
#pragma once

#include "kernels/cuda/lanes.cuh"
#include "kernels/cuda/launch.cuh"

namespace rankfold::cuda {

inline constexpr int kSweepThreads = 256;
/// Leaves a thread 128 registers. With 80, its parameters, sums and loads in flight would spill.
inline constexpr int kSweepBlocksPerSm = 2;

inline int most_sweep_parts(Cuda on) { return on.multiprocessors * kSweepBlocksPerSm; }

struct SweepLimits {
  int blocks = 0;
  int block_width = kSweepThreads;
};

inline Grid sweep_grid(Shape shape, int lanes, SweepLimits most) {
  const int pixels = static_cast<int>(shape.pixels());
  const int packets = ceil_div(shape.c, lanes);
  // A narrow block has many rows, and so wastes few threads, unless the pixels run out.
  const int groups =
      ceil_div(packets, std::clamp(kSweepThreads / pixels, kWarpSize, most.block_width));
  const int width = ceil_div(packets, groups);
  const int height = kSweepThreads / width;
  const int turns = ceil_div(pixels, height);
  const int turns_per_part = ceil_div(turns, std::max(1, most.blocks / groups));
  return {.blocks = dim3(groups, ceil_div(turns, turns_per_part)), .threads = dim3(width, height)};
}

template <class L>
Grid sweep_grid(Shape shape, Cuda on) {
  return sweep_grid(shape, L::kSize, {.blocks = most_sweep_parts(on)});
}

/// A thread past the last channel gets no positive `count`.
template <class L>
__device__ L own_lanes(int channels) {
  return L::of(blockIdx.x * blockDim.x + threadIdx.x, channels);
}

/// Calls `use(pixel, fetch(pixel))` for the thread's pixels. `kInFlight` fetches come before their
/// uses, so that they wait for memory together.
template <int kInFlight, class Fetch, class Use>
__device__ __forceinline__ void for_own_pixels(const Shape& shape, Fetch fetch, Use use) {
  const int pixels = static_cast<int>(shape.pixels());
  const int step = blockDim.y;
  const int per_part = round_up<int>(ceil_div<int>(pixels, gridDim.y), step);
  const int end = min(pixels, static_cast<int>(blockIdx.y + 1) * per_part);
  for (int first = blockIdx.y * per_part + threadIdx.y; first < end; first += kInFlight * step) {
    decltype(fetch(first)) fetched[kInFlight];
#pragma unroll
    for (int turn = 0; turn < kInFlight; ++turn) {
      const int pixel = first + turn * step;
      fetched[turn] = fetch(pixel < end ? pixel : first);  // a branch would split up the loads
    }
#pragma unroll
    for (int turn = 0; turn < kInFlight; ++turn) {
      if (first + turn * step < end) use(first + turn * step, fetched[turn]);
    }
  }
}

template <class Visit>
__device__ __forceinline__ void for_own_pixels(const Shape& shape, Visit visit) {
  for_own_pixels<1>(shape, [](int pixel) { return pixel; }, [&](int pixel, int) { visit(pixel); });
}

/// Adds up the block's rows of threads, in a tree. All threads must call this; the first row gets
/// the totals.
template <int kSize>
__device__ Floats<kSize> sum_of_rows(Floats<kSize> values) {
  __shared__ float handed_over[kSize][kSweepThreads];
  const int row = threadIdx.y;
  const int own = row * blockDim.x + threadIdx.x;
  __syncthreads();  // an earlier call may still be reading
  for (int rows = blockDim.y; rows > 1;) {
    const int kept = (rows + 1) / 2;
    if (row >= kept && row < rows) {
#pragma unroll
      for (int lane = 0; lane < kSize; ++lane) handed_over[lane][own] = values[lane];
    }
    __syncthreads();  // one is enough for a level, as no slot is written twice
    if (row + kept < rows) {
      const int partner = own + kept * blockDim.x;
      values += each_lane<kSize>([&](int lane) { return handed_over[lane][partner]; });
    }
    rows = kept;
  }
  return values;
}

/// Sums that were split by the parts of a sweep: [parts][count].
struct SweepSums {
  float* data = nullptr;
  int parts = 0;
  int count = 0;

  __device__ float* own_part() const { return data + int64_t{blockIdx.y} * count; }
  size_t bytes() const { return sizeof(float) * parts * count; }
};

/// Adds each sum over all parts to `totals`.
void add_parts_to(float* totals, const SweepSums& sums, Cuda on);

}  // namespace rankfold::cuda
