// These launches sit between any two convolutions, so latency is all that matters: a block owns
// one 32-byte sector of channels and spreads the parts over all its threads.
#include "kernels/cuda/launch.cuh"
#include "kernels/math/norm.h"
#include "kernels/norm.h"

namespace rankfold {
namespace cuda {
namespace {

constexpr int kBlockChannels = 8;
constexpr int kThreads = 512;
constexpr int kWarps = kThreads / kWarpSize;

/// The totals are valid in the first `kBlockChannels` threads.
__device__ math::ChannelSums add_parts(const PartialSums& sums, int channel, bool is_wanted) {
  __shared__ float2 warp_totals[kWarps][kBlockChannels];
  // Each float adds few terms before the final sum in double, which is slow on most cards.
  float2 own{};
  if (is_wanted) {
#pragma unroll 4
    for (int part = threadIdx.x / kBlockChannels; part < sums.parts;
         part += kThreads / kBlockChannels) {
      own.x += sums.plain(part)[channel];
      own.y += sums.times_raw(part)[channel];
    }
  }
  for (int distance = kBlockChannels; distance < kWarpSize; distance *= 2) {
    own.x += __shfl_xor_sync(kAllLanes, own.x, distance);
    own.y += __shfl_xor_sync(kAllLanes, own.y, distance);
  }
  const unsigned lane = threadIdx.x % kWarpSize;
  if (lane < kBlockChannels) warp_totals[threadIdx.x / kWarpSize][lane] = own;
  __syncthreads();

  math::ChannelSums total;
  if (threadIdx.x < kBlockChannels) {
    for (const auto& warp_total : warp_totals) {
      total.plain += warp_total[lane].x;
      total.times_raw += warp_total[lane].y;
    }
  }
  return total;
}

__device__ int own_channel() { return blockIdx.x * kBlockChannels + threadIdx.x % kBlockChannels; }

__global__ void __launch_bounds__(kThreads) conclude_statistics(const ConcludeStatistics op) {
  const int channel = own_channel();
  const bool is_wanted = channel < op.sums.channels;
  const math::ChannelSums total = add_parts(op.sums, channel, is_wanted);
  if (is_wanted && threadIdx.x < kBlockChannels) {
    math::conclude_statistics(op.norm, channel, total, op.pixels);
  }
}

__global__ void __launch_bounds__(kThreads)
    conclude_gradient(const __grid_constant__ ConcludeGradient op) {
  const int channel = own_channel();
  const math::ChannelSums total = add_parts(op.sums, channel, op.sink.is_finished(channel));
  if (threadIdx.x >= kBlockChannels) return;
  for (const Finish& finish : op.sink.finishes) {
    if (!finish.channels.contains(channel)) continue;
    math::conclude_gradient(finish, op.norm, channel, total, op.sink.gradient.shape.pixels());
  }
}

__global__ void fold_norm(const FoldNorm op) {
  const int channel = blockIdx.x * blockDim.x + threadIdx.x;
  if (channel >= op.channels) return;
  math::set_norm(op.table, channel, op.gamma[channel], op.beta[channel], op.mean[channel],
                 op.variance[channel], op.epsilon);
}

Grid grid_for(const PartialSums& sums) {
  return {.blocks = dim3(ceil_div(sums.channels, kBlockChannels)), .threads = kThreads};
}

}  // namespace
}  // namespace cuda

void run(const ConcludeStatistics& op, Cuda on) {
  cuda::launch(cuda::conclude_statistics, cuda::grid_for(op.sums), on, op);
}

void run(const ConcludeGradient& op, Cuda on) {
  cuda::launch(cuda::conclude_gradient, cuda::grid_for(op.sums), on, op);
}

void run(const FoldNorm& op, Cuda on) {
  const dim3 blocks(ceil_div(op.channels, cuda::kThreads));
  cuda::launch(cuda::fold_norm, {.blocks = blocks, .threads = cuda::kThreads}, on, op);
}

}  // namespace rankfold
