// Batch norm's formulas. kernels/operands.h tells how they fit together.
#pragma once

#include "kernels/operands.h"

namespace rankfold::math {

/// Sums over all pixels of one channel. Forward: of raw and raw^2. Backward: of dz and dz * raw.
struct ChannelSums {
  double plain = 0;
  double times_raw = 0;
};

template <class T>
RANKFOLD_INLINE T raw_gradient(T dz, T raw, T scale, T raw_factor, T offset) {
  return mul_add(scale, dz, mul_add(raw_factor, raw, offset));
}

RANKFOLD_INLINE void set_norm(const NormTable& table, int channel, float gamma, float beta,
                              float mean, float variance, float epsilon) {
  const float inverse_deviation = 1.0F / sqrt(variance + epsilon);
  const float scale = gamma * inverse_deviation;
  table.scale()[channel] = scale;
  table.shift()[channel] = beta - scale * mean;
  table.mean()[channel] = mean;
  table.inverse_deviation()[channel] = inverse_deviation;
}

RANKFOLD_INLINE void conclude_statistics(const BatchNormalisation& norm, int channel,
                                         ChannelSums sums, int64_t pixels) {
  const auto count = static_cast<double>(pixels);
  const double mean = sums.plain / count;
  const double variance = maximum(0.0, sums.times_raw / count - mean * mean);
  set_norm(norm.table, channel, norm.gamma[channel], norm.beta[channel], static_cast<float>(mean),
           static_cast<float>(variance), norm.epsilon);
  norm.staged_mean[channel] = static_cast<float>(mean);
  norm.staged_variance[channel] = static_cast<float>(variance * count / maximum(1.0, count - 1));
}

/// `channel` counts as in `norm`, and lies in `finish.channels`.
RANKFOLD_INLINE void conclude_gradient(const Finish& finish, const NormTable& norm, int channel,
                                       ChannelSums sums, int64_t pixels) {
  const double mean = norm.mean()[channel];
  const double inverse_deviation = norm.inverse_deviation()[channel];
  const double scale_per_pixel = norm.scale()[channel] / static_cast<double>(pixels);
  const double gamma_gradient = inverse_deviation * (sums.times_raw - mean * sums.plain);
  const double raw_factor = -scale_per_pixel * inverse_deviation * gamma_gradient;

  const int own = channel - finish.channels.begin;
  finish.raw_factor[own] = static_cast<float>(raw_factor);
  finish.offset[own] = static_cast<float>(-scale_per_pixel * sums.plain - raw_factor * mean);
  finish.gamma_gradient[own] += static_cast<float>(gamma_gradient);
  finish.beta_gradient[own] += static_cast<float>(sums.plain);
}

}  // namespace rankfold::math
