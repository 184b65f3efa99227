// The convolution kernels' launchers, one translation unit each.
#pragma once

#include "kernels/cuda/conv_plan.h"
#include "kernels/norm.h"

namespace rankfold::cuda {

/// Where blocks leave what a later kernel adds up.
struct ConvPartials {
  PartialSums channels;
  float* weights = nullptr;
};

void launch_forward(const ConvPlan& plan, const ConvForward& op, const ConvPartials& partials,
                    Cuda on);
void launch_data_gradient(const ConvPlan& plan, const ConvBackward& op,
                          const ConvPartials& partials, Cuda on);
void launch_weight_gradient(const ConvPlan& plan, const ConvBackward& op,
                            const ConvPartials& partials, Cuda on);
void launch_both_gradients(const ConvPlan& plan, const ConvBackward& op,
                           const ConvPartials& partials, Cuda on);

/// Adds the blocks' partial weight gradients to `weight_gradient`.
void launch_weight_sum(const ConvPlan& plan, const float* partial_weights, float* weight_gradient,
                       Cuda on);

}  // namespace rankfold::cuda
