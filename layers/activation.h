// The value that flows between layers.
#pragma once

#include <vector>

#include "core/tape.h"
#include "kernels/operands.h"

namespace rankfold {

/// A raw tensor, the norm and nonlinearity that its consumers still have to apply (see
/// kernels/operands.h), and the place of its gradient. The three tensors are sliced and
/// concatenated in step.
struct Activation {
  Tensor raw;
  /// Undefined if no gradient is wanted.
  Tensor gradient;

  /// A `NormTable` for the `pending` channels.
  Tensor norm;
  Nonlinearity nonlinearity = Nonlinearity::kNone;
  std::vector<ChannelRange> pending;
  /// Whether `raw` is another activation's, which a concatenation must leave in its place.
  bool borrows_raw = false;

  /// Plain values that have yet to be computed.
  static Activation planned(Shape shape, DType dtype, bool wants_gradient);
  static Tensor planned_norm(int channels);

  const Shape& shape() const { return raw.shape(); }
  bool is_plain() const { return pending.empty(); }

  /// Copies nothing.
  Activation channels(ChannelRange range) const;

  ActivationView read(Binder& bind) const;
};

NormTable to_norm_table(const View& rows);

}  // namespace rankfold
