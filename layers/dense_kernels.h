// The dense kernels that factorised convolutions stand for. The products are tiny, so those of all
// layers share their launches.
#pragma once

#include <vector>

#include "layers/conv.h"
#include "layers/weights.h"

namespace rankfold {

std::vector<const Conv*> factorised_convolutions(Module& module);

/// Records multiplying each convolution's factors, and returns the kernels in the weights'
/// precision. Given flat `gradients`, the backward pass projects the kernels' gradients onto the
/// factors. Without, the kernels are allocated, so that they outlast the replay.
std::vector<Trainable> rebuild_kernels(Tape& tape, const Weights& weights,
                                       const std::vector<const Conv*>& convolutions,
                                       const Tensor& gradients);

/// Records computing, for every factor, the gradient of half its dense kernel's squared norm, which
/// weight decay follows instead of the factor itself. Returns a flat buffer of `weights`, or an
/// undefined tensor if nothing is factorised.
Tensor frobenius_decay_direction(Tape& tape, const Weights& weights);

}  // namespace rankfold
