// Both ends of an activation's gradient, for use in `Tape::on_backward`.
#pragma once

#include <memory>
#include <string>

#include "layers/activation.h"

namespace rankfold {

/// A consumer's claim to write the gradient of its input in its next launch.
class GradientTarget {
 public:
  /// Gives an empty sink.
  GradientTarget() = default;
  GradientTarget(Tape& tape, const Activation& input);

  GradientSink write(Binder& bind) const;

 private:
  std::shared_ptr<const GradientWrite> write_;
};

/// Records that `source` is a contribution to the gradient of `input`, if that wants one.
void pass_gradient(Tape& tape, const Tensor& source, const Activation& input);

/// For the producer of `output`, once all its consumers have recorded their backward launches:
/// zeroes the channels that none of them wrote. False if they wrote nothing at all.
bool complete_gradient(Tape& tape, const Activation& output);

/// Likewise, after `complete_gradient`, if `output` is pending: has its gradient finished, by the
/// last writers where they can. Returns the rows `raw_factor` and `offset` of `GradientSource`.
Tensor finish_gradient(Tape& tape, const Activation& output, const Tensor& gamma_gradient,
                       const Tensor& beta_gradient);

/// `coefficients` are those of `finish_gradient`, for a pending output.
GradientSource read_gradient(Binder& bind, const Activation& output, const Tensor& coefficients);

}  // namespace rankfold
