// The body of the weight gradient:
//
//   sums[output][tap][input] = sum over pixels of gradient[pixel][output] * input[pixel + tap]
//
// A warp owns `kShape` fragments of outputs by units, over all of the block's tiles. Where that
// leaves warps over, they split each tile's pixels. The block's sums go out once, in the order in
// which its threads hold them; a second kernel adds up the blocks' and sorts them.
#pragma once

#include "kernels/cuda/conv_operands.cuh"

namespace rankfold::cuda {

template <class F, WarpShape kShape>
class OuterMultiplier {
 public:
  using T = typename F::Element;

  __device__ __forceinline__ explicit OuterMultiplier(const Block& block)
      : plan_(block.plan), shared_(block.shared) {
    const ConvPlan& plan = block.plan;
    const WarpGrid& warps = plan.outer.warps;
    const int lane = lane_index();
    team_ = warp_index() / (warps.rows * warps.columns);
    member_ = warp_index() % (warps.rows * warps.columns);
    const int first_octet = member_ / warps.columns * kShape.rows * 2;
    gradient_offset_ = plan.gradient.offset + first_octet * plan.gradient.octet_pitch +
                       (kIsBf16<T> ? lane / 8 % 2 * plan.gradient.octet_pitch : lane / 4 * 4);
#pragma unroll
    for (int column = 0; column < kShape.columns; ++column) {
      // Spare columns repeat the last unit, and are dropped later.
      const int unit = min(member_ % warps.columns * kShape.columns + column, plan.outer.units - 1);
      const auto [tap, group] = divide(unit, plan.outer.units_per_tap);
      unit_offsets_[column] = plan.input.offset + plan.outer.tap_offsets[tap] +
                              2 * group * plan.input.octet_pitch +
                              (kIsBf16<T> ? lane / 16 * plan.input.octet_pitch : lane % 4 * 8);
    }
    tabulate_pixels();
  }

  __device__ __forceinline__ void compute(const Step& step) {
    const int teams = plan_.outer.warps.depth;
    if (team_ >= teams) return;
    const int pixels = plan_.schedule.tile_pixels;
    if constexpr (kIsBf16<T>) {
      // Each turn looks up the next one's rows, so that its loads wait for nothing.
      Rows next = rows_at(team_ * kFragmentSide);
#pragma unroll 1
      for (int pixel = team_ * kFragmentSide; pixel < pixels;) {
        const Rows rows = next;
        pixel += teams * kFragmentSide;
        next = rows_at(min(pixel, pixels - kFragmentSide));
        multiply_on_tensor_cores(step.stage, rows);
      }
    } else {
#pragma unroll 2
      for (int pixel = team_; pixel < pixels; pixel += teams) multiply_exactly(step.stage, pixel);
    }
  }

  /// Every thread calls this, after the pipeline.
  __device__ __forceinline__ void store(float4* partial_weights) {
    const int block_size = plan_.outer.block_fragments() * 2 * kWarpSize;
    const int own = member_ * kShape.fragments() * 2 * kWarpSize + lane_index();
    float4* exchange = &shared_.at<float4>(plan_.schedule.first_stage) + own;
#pragma unroll 1
    for (int teams = plan_.outer.warps.depth; teams > 1;) {
      const int givers = teams / 2;
      teams -= givers;
      if (team_ >= teams && team_ < teams + givers) write(exchange + (team_ - teams) * block_size);
      __syncthreads();  // the upper teams' sums are there
      if (team_ < givers) add(exchange + team_ * block_size);
      __syncthreads();  // and have been read
    }
    const int block = (blockIdx.y * gridDim.z + blockIdx.z) * gridDim.x + blockIdx.x;
    if (team_ == 0) write(partial_weights + int64_t{block} * block_size + own);
  }

 private:
  __device__ __forceinline__ void tabulate_pixels() const {
    const Schedule& schedule = plan_.schedule;
#pragma unroll 1
    for (int pixel = thread_index(); pixel < schedule.tile_pixels; pixel += thread_count()) {
      input_offset_of(pixel) =
          first_slot(schedule, plan_.input.window, pixel) * plan_.input.slot_pitch;
      gradient_offset_of(pixel) =
          (first_slot(schedule, plan_.gradient.window, pixel) + plan_.outer.gradient_center) *
          plan_.gradient.slot_pitch;
    }
  }

  __device__ __forceinline__ int& input_offset_of(int pixel) const {
    return shared_.at<int>(plan_.outer.input_table, pixel);
  }
  __device__ __forceinline__ int& gradient_offset_of(int pixel) const {
    return shared_.at<int>(plan_.outer.gradient_table, pixel);
  }

  /// The offsets of the pixels that a lane addresses.
  struct Rows {
    int gradient;
    int input;
  };

  __device__ __forceinline__ Rows rows_at(int first_pixel) const {
    const int lane = lane_index();
    return {gradient_offset_of(first_pixel + lane / 16 * 8 + lane % 8),
            input_offset_of(first_pixel + lane % 16)};
  }

  __device__ __forceinline__ void multiply_on_tensor_cores(int stage, Rows own) {
    const uint32_t gradients = shared_.address(stage) + gradient_offset_ + own.gradient;
    const uint32_t inputs = shared_.address(stage) + own.input;
    Matrices rows[kShape.rows];
#pragma unroll
    for (int row = 0; row < kShape.rows; ++row) {
      rows[row] = load_matrices<true>(gradients + 2 * row * plan_.gradient.octet_pitch);
    }
#pragma unroll
    for (int column = 0; column < kShape.columns; ++column) {
      const Matrices unit = load_matrices<true>(inputs + unit_offsets_[column]);
#pragma unroll
      for (int row = 0; row < kShape.rows; ++row) multiply_add(sums_[row][column], rows[row], unit);
    }
  }

  __device__ __forceinline__ void multiply_exactly(int stage, int pixel) {
    constexpr int kOctetBytes = sizeof(Octet<float>);
    const int gradients = stage + gradient_offset_ + gradient_offset_of(pixel);
    const int inputs = stage + input_offset_of(pixel);
#pragma unroll
    for (int octet = 0; octet < 2 * kShape.columns; ++octet) {
      const auto pair =
          shared_.at<float2>(inputs + unit_offsets_[octet / 2] + octet % 2 * kOctetBytes);
#pragma unroll
      for (int eighth = 0; eighth < 2 * kShape.rows; ++eighth) {
        const float gradient = shared_.at<float>(gradients + eighth * kOctetBytes);
        float* sums = sums_[eighth / 2][octet / 2].values[octet % 2] + eighth % 2 * 2;
        sums[0] = fmaf(gradient, pair.x, sums[0]);
        sums[1] = fmaf(gradient, pair.y, sums[1]);
      }
    }
  }

  /// The four values of each half of each fragment, in turn.
  __device__ __forceinline__ float* quartet(int index) {
    return sums_[index / 2 / kShape.columns][index / 2 % kShape.columns].values[index % 2];
  }

  __device__ __forceinline__ void write(float4* to) {
#pragma unroll
    for (int index = 0; index < 2 * kShape.fragments(); ++index) {
      const float* sums = quartet(index);
      to[index * kWarpSize] = {sums[0], sums[1], sums[2], sums[3]};
    }
  }

  __device__ __forceinline__ void add(const float4* from) {
#pragma unroll
    for (int index = 0; index < 2 * kShape.fragments(); ++index) {
      const float4 other = from[index * kWarpSize];
      float* sums = quartet(index);
      sums[0] += other.x;
      sums[1] += other.y;
      sums[2] += other.z;
      sums[3] += other.w;
    }
  }

  const ConvPlan& plan_;
  SharedMemory shared_;
  /// A team of warps holds all of the block's sums, for its share of the pixels.
  int team_;
  int member_;
  int gradient_offset_;
  int unit_offsets_[kShape.columns];
  Fragment sums_[kShape.rows][kShape.columns] = {};
};

}  // namespace rankfold::cuda
