// Differentiable operations that have no parameters.
#pragma once

#include <vector>

#include "kernels/conv.h"
#include "layers/activation.h"

namespace rankfold {

/// Plain values, for a consumer that cannot apply a pending norm itself.
Activation materialise(Tape& tape, const Activation& input);

/// `then` is left pending on the sum.
Activation add(Tape& tape, const Activation& first, const Activation& second,
               Nonlinearity then = Nonlinearity::kNone);

/// Joins channels. Each part's producer writes straight into the result, unless the part is a slice
/// or is in another concatenation already; only then is it copied.
Activation concat(Tape& tape, const std::vector<Activation>& parts);

Activation max_pool(Tape& tape, const Activation& input, const ConvGeometry& window);

/// Over windows that tile the input.
Activation average_pool(Tape& tape, const Activation& input, Extent window);

/// Nearest neighbour, to twice the height and width.
Activation upsample(Tape& tape, const Activation& input);

}  // namespace rankfold
