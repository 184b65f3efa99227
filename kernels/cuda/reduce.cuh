// Sums across threads, in an order that depends on the launch's shape alone.
#pragma once

#include "kernels/cuda/launch.cuh"

namespace rankfold::cuda {

/// Every lane gets the total.
template <class T>
__device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

/// Every thread of a one-dimensional block of whole warps must call this, and gets the total.
template <class T>
__device__ T block_sum(T value) {
  __shared__ T warp_totals[kWarpSize];
  const unsigned lane = threadIdx.x % kWarpSize;
  value = warp_sum(value);
  __syncthreads();  // an earlier call may still be reading the totals
  if (lane == 0) warp_totals[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  return warp_sum(lane < blockDim.x / kWarpSize ? warp_totals[lane] : T{});
}

}  // namespace rankfold::cuda
