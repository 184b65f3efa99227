// How one of NVIDIA's libraries runs one bare product of a convolution.
#pragma once

#include "kernels/cuda/conv_tiling.h"

namespace rankfold::cuda {

/// Packed NHWC tensors of the problem's type. A pass overwrites one of them and reads the other
/// two; a backward pass has gradients in `output` and in the one that it writes.
struct LibraryBuffers {
  void* input = nullptr;
  void* weight = nullptr;
  void* output = nullptr;
  void* workspace = nullptr;
};

class LibraryPlan {
 public:
  /// Of each of the buffers.
  static constexpr int kAlignment = 16;

  virtual ~LibraryPlan() = default;

  /// Only submits work, so it can be captured.
  virtual void execute(const LibraryBuffers& buffers, Cuda on) const = 0;

  size_t workspace_bytes = 0;
  bool uses_tensor_cores = false;
};

}  // namespace rankfold::cuda
