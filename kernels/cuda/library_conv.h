// cuDNN and cuBLAS as a second implementation of kernels/conv.h, and when they are chosen
// (docs/cuda-libraries.md).
#pragma once

#include "kernels/cuda/conv_tiling.h"

namespace rankfold::cuda {

/// Whether arithmetic limits a layer so much that cuDNN's faster products should outweigh the
/// sweeps around them.
bool is_wide(const ConvProblem& problem);

/// These two may plan, so their first call for a shape must come outside a capture. The choice
/// goes by `is_wide` unless RANKFOLD_CUDNN overrides it.
bool cudnn_can_run(const ConvProblem& problem, ConvPass pass, Cuda on);
bool chooses_cudnn(const ConvProblem& problem, ConvPass pass, Cuda on);

/// cuBLAS for a linear layer, or else as `chooses_cudnn`.
bool chooses_library(const ConvProblem& problem, ConvPass pass, Cuda on);
bool chooses_library(const ConvForward& op, Cuda on);
bool chooses_library(const ConvBackward& op, Cuda on);

/// An operation that a library runs whatever the choice. It throws if none can.
template <class Op>
struct ByLibrary : Op {};

size_t scratch_bytes(const ByLibrary<ConvForward>& op, Cuda on);
size_t scratch_bytes(const ByLibrary<ConvBackward>& op, Cuda on);

void run(const ByLibrary<ConvForward>& op, Cuda on);
void run(const ByLibrary<ConvBackward>& op, Cuda on);

}  // namespace rankfold::cuda
