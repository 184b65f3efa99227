// From a plan to the instance of a kernel template that it names.
#pragma once

#include <iterator>
#include <type_traits>

#include "kernels/cuda/conv_launch.h"
#include "kernels/cuda/conv_octet.cuh"
#include "kernels/cuda/launch.cuh"

namespace rankfold::cuda {

/// Into `kConvKernels`.
template <int kKernel>
using KernelIndex = std::integral_constant<int, kKernel>;

template <int kKernel>
using FormatOf =
    Format<std::conditional_t<kConvKernels[kKernel].dtype == DType::kBFloat16, BFloat16, float>,
           kConvKernels[kKernel].regularity>;

/// As a launch bound, this caps the registers so that that many warps fit, in blocks of any size.
template <int kKernel>
inline constexpr int kMostThreads = kConvKernels[kKernel].resident_warps * kWarpSize;

/// Launches the kernel that `instance` returns for the plan's `KernelIndex`.
/// Only the kernels of `kPass` are instantiated.
template <ConvPass kPass, int kKernel = 0, class Instance, class Op>
void dispatch(Instance instance, const ConvPlan& plan, const Op& op, const ConvPartials& partials,
              Cuda on) {
  if constexpr (kKernel < std::ssize(kConvKernels)) {
    if constexpr (kConvKernels[kKernel].pass == kPass) {
      if (plan.kernel == kConvKernels[kKernel]) {
        const Grid grid{.blocks = dim3(plan.column_slices, plan.workers, plan.output_slices),
                        .threads = dim3(plan.warps * kWarpSize),
                        .shared_bytes = static_cast<size_t>(plan.shared_bytes)};
        launch(instance(KernelIndex<kKernel>{}), grid, on, plan, op, partials);
      }
    }
    dispatch<kPass, kKernel + 1>(instance, plan, op, partials, on);
  }
}

}  // namespace rankfold::cuda
