// What the hand-written convolutions fuse, as passes of their own around a bare convolution.
#pragma once

#include "kernels/conv.h"

namespace rankfold::cuda {

/// output = `epilogue` of `sums`. The two may be the same view.
void apply_epilogue(const View& sums, const ConvEpilogue& epilogue, const View& output, Cuda on);

/// `totals` are laid out as `terms`.
void add_to_floats(float* totals, const View& terms, Cuda on);

}  // namespace rankfold::cuda
