// cuDNN's execution plans for one bare convolution, on the current device.
#pragma once

#include <string>

#include "kernels/cuda/library_plan.h"

namespace rankfold::cuda::cudnn {

/// Why cuDNN cannot be used, or nothing if it can. Opens the library.
std::string obstacle();

/// Null without cuDNN or a suitable engine. `pass` is not `kBothGradients`. Answers are kept for
/// the life of the process; the first call for a shape must come outside a capture.
const LibraryPlan* find_plan(const ConvProblem& problem, ConvPass pass, Cuda on);

}  // namespace rankfold::cuda::cudnn
