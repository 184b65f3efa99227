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
  /// Lets blocks start while the kernels before them still run, which hides the launch's latency.
  /// All threads must then call `wait_for_earlier_kernels` before they touch global memory.
  bool starts_early = false;
};

/// Also lets the kernels after this one start early.
__device__ __forceinline__ void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Grid grid, Cuda on, const Arguments&... arguments) {
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, kernel), "inspecting a kernel");
  // A kernel must opt in to more than 48 KB, its static shared memory included.
  if (grid.shared_bytes > 32 * 1024) {
    check_cuda(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(on.shared_memory_limit - attributes.sharedSizeBytes)),
        "raising a kernel's shared memory");
  }
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  // Code that was compiled for an older architecture does not wait, whatever GPU runs it.
  const bool is_early = grid.starts_early && attributes.ptxVersion >= 90;
  const cudaLaunchConfig_t config{grid.blocks, grid.threads, grid.shared_bytes,
                                  on.stream,   &early,       is_early ? 1U : 0U};
  check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

}  // namespace rankfold::cuda
