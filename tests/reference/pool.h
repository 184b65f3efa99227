// Naive pooling and upsampling.
#pragma once

#include "kernels/conv.h"
#include "reference/array.h"

namespace rankfold::reference {

/// The first tap of each window, in row-major order, that holds its greatest value.
Array max_pool_winners(const Array& input, const ConvGeometry& window);

/// The value under the given tap of each window; NaN for a tap outside the input.
Array pick_taps(const Array& input, const Array& taps, const ConvGeometry& window);
Array pick_taps_backward(Shape input, const Array& taps, const ConvGeometry& window,
                         const Array& output_gradient);

Array average_pool(const Array& input, Extent window);
Array average_pool_backward(const Array& output_gradient, Extent window);

Array upsample(const Array& input);
Array upsample_backward(const Array& output_gradient);

}  // namespace rankfold::reference
