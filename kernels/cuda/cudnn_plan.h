// cuDNN's execution plans for one bare convolution, on the current device.
#pragma once

#include <string>

#include "kernels/cuda/conv_tiling.h"

namespace rankfold::cuda::cudnn {

/// Why cuDNN cannot be used, or nothing if it can. Opens the library.
std::string obstacle();

/// Of each pointer in `Buffers`.
inline constexpr int kAlignment = 16;

/// Packed NHWC tensors of the problem's type. A pass overwrites one of them and reads the other
/// two; a backward pass has gradients in `output` and in the one that it writes.
struct Buffers {
  void* input = nullptr;
  void* weight = nullptr;
  void* output = nullptr;
  void* workspace = nullptr;
};

class Plan {
 public:
  virtual ~Plan() = default;

  /// Only submits work, so it can be captured.
  virtual void execute(const Buffers& buffers, Cuda on) const = 0;

  size_t workspace_bytes = 0;
  bool uses_tensor_cores = false;
};

/// Null without cuDNN or a suitable engine. `pass` is not `kBothGradients`. Answers are kept for
/// the life of the process; the first call for a shape must come outside a capture.
const Plan* find_plan(const ConvProblem& problem, ConvPass pass, Cuda on);

}  // namespace rankfold::cuda::cudnn
