// Depthwise convolution, k x k or separable (k x 1, 1 x k). The weight is {channels, height, width,
// 1}; all else is as in kernels/conv.h. It is always an inner link of a factorised layer, with no
// norm or activation next to it, so its operands are plain.
#pragma once

#include "kernels/conv.h"

namespace rankfold {

struct DepthwiseForward {
  ConvGeometry geometry;
  View input;
  View weight;
  View output;
  void* scratch = nullptr;
};

struct DepthwiseBackward {
  ConvGeometry geometry;
  View input;
  View weight;
  View output_gradient;
  /// Overwritten.
  View input_gradient;
  /// Laid out as `weight`, in fp32, and added to.
  float* weight_gradient = nullptr;
  void* scratch = nullptr;
};

size_t scratch_bytes(const DepthwiseForward& op, Cpu on);
size_t scratch_bytes(const DepthwiseForward& op, Cuda on);
size_t scratch_bytes(const DepthwiseBackward& op, Cpu on);
size_t scratch_bytes(const DepthwiseBackward& op, Cuda on);

void run(const DepthwiseForward& op, Cpu on);
void run(const DepthwiseForward& op, Cuda on);
void run(const DepthwiseBackward& op, Cpu on);
void run(const DepthwiseBackward& op, Cuda on);

}  // namespace rankfold
