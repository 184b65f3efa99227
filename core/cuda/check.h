#pragma once

#include <cuda_runtime_api.h>

namespace rankfold {

/// Throws, naming `action`, unless `status` is success.
void check_cuda(cudaError_t status, const char* action);

}  // namespace rankfold
