// Naive convolution: one loop nest over its definition.
#pragma once

#include "kernels/conv.h"
#include "reference/array.h"

namespace rankfold::reference {

/// A depthwise weight is {channels, height, width, 1}.
Array conv(const Array& input, const Array& weight, const ConvGeometry& geometry,
           bool depthwise = false);

struct ConvGradients {
  Array input;
  Array weight;
};
ConvGradients conv_backward(const Array& input, const Array& weight, const Array& output_gradient,
                            const ConvGeometry& geometry, bool depthwise = false);

}  // namespace rankfold::reference
