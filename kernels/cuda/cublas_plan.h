// cuBLAS's plans for linear layers, on the current device.
#pragma once

#include "kernels/cuda/library_plan.h"

namespace rankfold::cuda::cublas {

/// Null without cuBLAS, and unless the problem is a 1x1 convolution of single pixels. Otherwise as
/// `cudnn::find_plan`.
const LibraryPlan* find_plan(const ConvProblem& problem, ConvPass pass);

}  // namespace rankfold::cuda::cublas
