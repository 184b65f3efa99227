// cuDNN as a second implementation of kernels/conv.h, and when it is chosen (docs/cudnn.md).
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

bool chooses_cudnn(const ConvForward& op, Cuda on);
bool chooses_cudnn(const ConvBackward& op, Cuda on);

/// An operation that cuDNN runs whatever the choice. It throws unless `cudnn_can_run` it.
template <class Op>
struct ByCudnn : Op {};

size_t scratch_bytes(const ByCudnn<ConvForward>& op, Cuda on);
size_t scratch_bytes(const ByCudnn<ConvBackward>& op, Cuda on);

void run(const ByCudnn<ConvForward>& op, Cuda on);
void run(const ByCudnn<ConvBackward>& op, Cuda on);

}  // namespace rankfold::cuda
