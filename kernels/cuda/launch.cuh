// The one way in which kernels are launched.
#pragma once

#include <cuda_runtime.h>

#include "core/backend.h"
#include "core/cuda/check.h"

namespace rankfold::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFFU;

struct Grid {
  dim3 blocks;
  dim3 threads;
  size_t shared_bytes = 0;
};

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Grid grid, Cuda on, const Arguments&... arguments) {
  // A kernel must opt in to more than 48 KB, its static shared memory included.
  if (grid.shared_bytes > 32 * 1024) {
    cudaFuncAttributes attributes{};
    check_cuda(cudaFuncGetAttributes(&attributes, kernel), "inspecting a kernel");
    check_cuda(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(on.shared_memory_limit - attributes.sharedSizeBytes)),
        "raising a kernel's shared memory");
  }
  const cudaLaunchConfig_t config{grid.blocks, grid.threads, grid.shared_bytes, on.stream};
  check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

}  // namespace rankfold::cuda
