// Random fused operands (kernels/operands.h) on a device, beside what they mean in float64.
#pragma once

#include <vector>

#include "core/binder.h"
#include "kernels/operands.h"
#include "reference/norm.h"
#include "support/arrays.h"

namespace rankfold::test {

/// How a case lays out its tensors and what it fuses.
struct Fusion {
  DType dtype = DType::kFloat32;
  /// Where tensors start within wider ones; anything but a multiple of 8 is unaligned.
  int first_channel = 8;
  Nonlinearity nonlinearity = Nonlinearity::kSilu;
  std::vector<ChannelRange> pending;
  /// Must lie within `pending`.
  std::vector<ChannelRange> finished;
  bool accumulates = false;
};

/// No fusion; everything fused, with SiLU; and some channels of each kind, with ReLU, unaligned and
/// then aligned.
std::vector<Fusion> fusions_for(int channels, DType dtype);

std::string to_string(const Fusion& fusion);

class RandomActivation {
 public:
  RandomActivation(const Device& device, Shape shape, const Fusion& fusion, Random& random);

  ActivationView bind(Binder& bind) const;

  const Array& raw() const { return raw_; }
  const Array& values() const { return values_; }
  const reference::Norm& norm() const { return norm_; }
  const Tensor& table() const { return table_; }

 private:
  Fusion fusion_;
  Array raw_;
  reference::Norm norm_;
  Array values_;
  GuardedTensor tensor_;
  Tensor table_;
};

class CheckedSink {
 public:
  /// `input` must outlive this.
  CheckedSink(const Device& device, const RandomActivation& input, const Fusion& fusion,
              Random& random);

  GradientSink bind(Binder& bind) const;
  const Tensor& tensor() const { return gradient_.tensor(); }

  /// Checks all that a kernel owes the sink, given its contribution to the gradient of the values.
  void expect_received(const Array& contribution, double tolerance) const;

 private:
  const RandomActivation* input_;
  Fusion fusion_;
  Array before_;
  GuardedTensor gradient_;
  /// Rows: raw_factor, offset, gradient of gamma, gradient of beta.
  Array results_before_;
  Tensor results_;
};

}  // namespace rankfold::test
