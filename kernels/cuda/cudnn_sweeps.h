// What the hand-written convolutions fuse, as passes of their own around a bare convolution.
#pragma once

#include "kernels/conv.h"

namespace rankfold::cuda {

/// output = `epilogue` of `sums`. The two may be the same view.
void apply_epilogue(const View& sums, const ConvEpilogue& epilogue, const View& output, Cuda on);

/// Fills `norm` from the statistics of `raw`, and copies `raw` to `output` unless they are the same
/// view.
struct TakeStatistics {
  View raw;
  View output;
  BatchNormalisation norm;
  void* scratch = nullptr;
};

size_t scratch_bytes(const TakeStatistics& op, Cuda on);
void run(const TakeStatistics& op, Cuda on);

/// For a `source` that has raw values.
void write_raw_gradient(const GradientSource& source, const View& output, Cuda on);

/// `totals` are laid out as `terms`.
void add_to_floats(float* totals, const View& terms, Cuda on);

}  // namespace rankfold::cuda
