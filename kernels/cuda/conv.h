// The steps behind kernels/conv.h on CUDA, for callers that choose a tiling themselves.
#pragma once

#include "kernels/cuda/conv_plan.h"

namespace rankfold::cuda {

ConvTask task_of(const ConvForward& op);
ConvTask task_of(const ConvBackward& op, ConvPass pass);

size_t scratch_bytes(const ConvForward& op, const ConvPlan& plan);
size_t scratch_bytes(const ConvBackward& op, const ConvPlan& plan);

void run(const ConvForward& op, const ConvPlan& plan, Cuda on);

/// Computes only the gradients of the plan's pass.
void run(const ConvBackward& op, const ConvPlan& plan, Cuda on);

}  // namespace rankfold::cuda
