#include "reference/norm.h"

#include <cmath>

namespace rankfold::reference {
namespace {

Array standardise(const Array& raw, double epsilon) {
  const auto [mean, variance] = moments(raw);
  Array standard(raw.shape);
  for (size_t index = 0; index < raw.values.size(); ++index) {
    const size_t c = index % raw.shape.c;
    standard.values[index] = (raw.values[index] - mean[c]) / std::sqrt(variance[c] + epsilon);
  }
  return standard;
}

}  // namespace

double activate(Nonlinearity kind, double z) {
  if (kind == Nonlinearity::kSilu) return z / (1 + std::exp(-z));
  return kind == Nonlinearity::kRelu && z < 0 ? 0 : z;
}

double activation_slope(Nonlinearity kind, double z) {
  if (kind == Nonlinearity::kSilu) {
    const double e = std::exp(-z);
    return (1 + e + z * e) / ((1 + e) * (1 + e));
  }
  return kind == Nonlinearity::kRelu && z <= 0 ? 0 : 1;
}

Moments moments(const Array& input) {
  const int channels = input.shape.c;
  const auto count = static_cast<double>(input.shape.pixels());
  Moments result{std::vector<double>(channels), std::vector<double>(channels)};
  for (size_t index = 0; index < input.values.size(); ++index) {
    result.mean[index % channels] += input.values[index] / count;
  }
  for (size_t index = 0; index < input.values.size(); ++index) {
    const double deviation = input.values[index] - result.mean[index % channels];
    result.variance[index % channels] += deviation * deviation / count;
  }
  return result;
}

Array batch_norm(const Array& raw, const Norm& norm) {
  Array output = standardise(raw, norm.epsilon);
  for (size_t index = 0; index < output.values.size(); ++index) {
    const size_t c = index % raw.shape.c;
    const double z = norm.gamma.values[c] * output.values[index] + norm.beta.values[c];
    output.values[index] = activate(norm.nonlinearity, z);
  }
  return output;
}

NormGradients batch_norm_backward(const Array& raw, const Norm& norm,
                                  const Array& output_gradient) {
  const Array standard = standardise(raw, norm.epsilon);
  NormGradients result{Array(raw.shape), Array(raw.shape), Array(norm.gamma.shape),
                       Array(norm.beta.shape)};
  for (size_t index = 0; index < raw.values.size(); ++index) {
    const size_t c = index % raw.shape.c;
    const double z = norm.gamma.values[c] * standard.values[index] + norm.beta.values[c];
    const double dz = output_gradient.values[index] * activation_slope(norm.nonlinearity, z);
    result.dz.values[index] = dz;
    result.gamma.values[c] += dz * standard.values[index];
    result.beta.values[c] += dz;
  }
  const std::vector<double> variance = moments(raw).variance;
  const auto count = static_cast<double>(raw.shape.pixels());
  for (size_t index = 0; index < raw.values.size(); ++index) {
    const size_t c = index % raw.shape.c;
    const double through_statistics =
        (result.beta.values[c] + standard.values[index] * result.gamma.values[c]) / count;
    result.raw.values[index] = norm.gamma.values[c] / std::sqrt(variance[c] + norm.epsilon) *
                               (result.dz.values[index] - through_statistics);
  }
  return result;
}

}  // namespace rankfold::reference
