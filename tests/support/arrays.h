// Random inputs, guarded tensors and comparisons with a reference.
#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "core/random.h"
#include "core/tensor.h"
#include "reference/array.h"

namespace rankfold::test {

using reference::Array;

/// Uniform values that `dtype` holds exactly.
Array random_array(Shape shape, DType dtype, Random& random, float low = -1, float high = 1);

Tensor to_tensor(const Device& device, const Array& array, DType dtype = DType::kFloat32);
Array to_array(const Tensor& tensor);

/// Some channels of a wider tensor whose other channels are NaN: they poison any result that
/// depends on them, and show a stray write.
class GuardedTensor {
 public:
  /// Filled with NaN too, for an output. `first_channel` decides the alignment.
  GuardedTensor(const Device& device, Shape shape, DType dtype, int first_channel);
  GuardedTensor(const Device& device, const Array& array, DType dtype, int first_channel);

  const Tensor& tensor() const { return inner_; }

  /// Fails the test if a guard has been overwritten.
  Array download() const;

 private:
  Tensor outer_;
  Tensor inner_;
  ChannelRange channels_;
};

/// |actual - expected| / |expected| in the Euclidean norm.
double relative_error(const Array& actual, const Array& expected);

/// Each element is within `tolerance` times the sum of its expected magnitude and the expected root
/// mean square. Reports the worst element; a NaN fails.
testing::AssertionResult is_close(const Array& actual, const Array& expected, double tolerance);

/// For a value computed in fp32 and stored as `dtype` after `roundings` roundings to that type.
double tolerance_of(DType dtype, int roundings = 1);

/// Central differences of `objective` with respect to each value of `point`.
Array numerical_gradient(const std::function<double(const Array&)>& objective, Array point);

}  // namespace rankfold::test
