// Batch norm's per-channel steps.
#pragma once

#include "kernels/operands.h"

namespace rankfold {

/// The two `math::ChannelSums` of each channel, split into parts by shape alone:
/// [parts][2][channels].
struct PartialSums {
  float* data = nullptr;
  int parts = 0;
  int channels = 0;

  RANKFOLD_INLINE float* plain(int part) const { return data + int64_t{part} * 2 * channels; }
  RANKFOLD_INLINE float* times_raw(int part) const { return plain(part) + channels; }
  size_t bytes() const { return round_up<size_t>(sizeof(float) * 2 * parts * channels, 256); }
};

/// The end of a kernel that was given a `BatchNormalisation`.
struct ConcludeStatistics {
  PartialSums sums;
  int64_t pixels = 0;
  BatchNormalisation norm;
};

/// The end of a kernel whose sink has finishes. Sums of other channels are not read.
struct ConcludeGradient {
  PartialSums sums;
  GradientSink sink;
  NormTable norm;
};

/// Fills `table` from running statistics, for inference.
struct FoldNorm {
  NormTable table;
  int channels = 0;
  const float* gamma = nullptr;
  const float* beta = nullptr;
  const float* mean = nullptr;
  const float* variance = nullptr;
  float epsilon = 0;
};

void run(const ConcludeStatistics& op, Cpu on);
void run(const ConcludeStatistics& op, Cuda on);
void run(const ConcludeGradient& op, Cpu on);
void run(const ConcludeGradient& op, Cuda on);
void run(const FoldNorm& op, Cpu on);
void run(const FoldNorm& op, Cuda on);

}  // namespace rankfold
