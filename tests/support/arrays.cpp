#include "support/arrays.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace rankfold::test {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

std::vector<float> to_floats(const Array& array) {
  return {array.values.begin(), array.values.end()};
}

double sum_of_squares(const std::vector<double>& values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

}  // namespace

Array random_array(Shape shape, DType dtype, Random& random, float low, float high) {
  Array array(shape);
  for (double& value : array.values) {
    const float drawn = random.uniform(low, high);
    value = dtype == DType::kBFloat16 ? float(BFloat16(drawn)) : drawn;
  }
  return array;
}

Tensor to_tensor(const Device& device, const Array& array, DType dtype) {
  Tensor tensor = Tensor::allocate(device, array.shape, dtype);
  tensor.upload(to_floats(array));
  return tensor;
}

Array to_array(const Tensor& tensor) {
  Array array(tensor.shape());
  std::ranges::copy(tensor.download(), array.values.begin());
  return array;
}

GuardedTensor::GuardedTensor(const Device& device, Shape shape, DType dtype, int first_channel)
    : channels_{first_channel, first_channel + shape.c} {
  const Shape wide = shape.with_channels(channels_.end < 4 ? 4 : round_up(channels_.end + 1, 8));
  outer_ = to_tensor(device, Array(wide, kNan), dtype);
  inner_ = outer_.channels(channels_);
}

GuardedTensor::GuardedTensor(const Device& device, const Array& array, DType dtype,
                             int first_channel)
    : GuardedTensor(device, array.shape, dtype, first_channel) {
  inner_.upload(to_floats(array));
}

Array GuardedTensor::download() const {
  const std::vector<float> all = outer_.download();
  int64_t overwritten = 0;
  for (size_t index = 0; index < all.size(); ++index) {
    const bool is_guard = !channels_.contains(static_cast<int>(index % outer_.shape().c));
    if (is_guard && !std::isnan(all[index])) ++overwritten;
  }
  EXPECT_EQ(overwritten, 0) << "values outside the tensor's channels were written";
  return to_array(inner_);
}

double relative_error(const Array& actual, const Array& expected) {
  if (actual.shape != expected.shape) return kNan;
  std::vector<double> difference(expected.values.size());
  std::ranges::transform(actual.values, expected.values, difference.begin(), std::minus{});
  const double error = sum_of_squares(difference);
  return error == 0 ? 0 : std::sqrt(error / sum_of_squares(expected.values));
}

testing::AssertionResult is_close(const Array& actual, const Array& expected, double tolerance) {
  if (actual.shape != expected.shape) {
    return testing::AssertionFailure()
           << "shape " << to_string(actual.shape) << ", expected " << to_string(expected.shape);
  }
  const double typical = std::sqrt(sum_of_squares(expected.values) / expected.values.size());
  double worst_excess = 0;
  int64_t worst = -1;
  for (int64_t index = 0; index < std::ssize(expected.values); ++index) {
    const double allowed = tolerance * (std::abs(expected.values[index]) + typical);
    const double excess = std::abs(actual.values[index] - expected.values[index]) - allowed;
    if (excess <= worst_excess) continue;
    worst_excess = excess;
    worst = index;
    if (std::isnan(excess)) break;
  }
  if (worst < 0) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "pixel " << worst / expected.shape.c << ", channel " << worst % expected.shape.c
         << " of " << to_string(expected.shape) << " is " << actual.values[worst] << ", expected "
         << expected.values[worst] << " (typical size " << typical << ")";
}

double tolerance_of(DType dtype, int roundings) {
  // Sums of thousands of fp32 terms, and fast exponentials, each cost some tens of units of 2^-24.
  constexpr double kArithmetic = 2e-5;
  return kArithmetic + (dtype == DType::kBFloat16 ? roundings * 0x1p-8 : 0);
}

Array numerical_gradient(const std::function<double(const Array&)>& objective, Array point) {
  constexpr double kStep = 1e-6;
  Array gradient(point.shape);
  for (size_t index = 0; index < point.values.size(); ++index) {
    const double value = point.values[index];
    point.values[index] = value + kStep;
    const double above = objective(point);
    point.values[index] = value - kStep;
    gradient.values[index] = (above - objective(point)) / (2 * kStep);
    point.values[index] = value;
  }
  return gradient;
}

}  // namespace rankfold::test
