// The formulas of kernels/newton_schulz.h.
#pragma once

#include "kernels/math/optimizer_step.h"
#include "kernels/newton_schulz.h"

namespace rankfold::math {

RANKFOLD_INLINE void look_ahead(const LookAhead& op, int index) {
  const bool updates = op.plan->action == StepAction::kUpdate;
  if (index == 0) *op.updates = updates;
  if (!updates) return;
  const Smoothing smooth(op.plan->coefficients.momentum);
  const float g = op.gradients[index] * op.plan->clip_factor;
  const float m = smooth(op.m[index], g);
  op.m[index] = m;
  op.x[index] = smooth(m, g);
}

RANKFOLD_INLINE float gram_diagonal(const NewtonSchulzTerms& op, SquareMatrix matrix, int index) {
  return op.grams[matrix.first_element + index * (matrix.side + 1)];
}

/// What X is multiplied by before the iteration.
RANKFOLD_INLINE float normalising_factor(const NewtonSchulzTerms& op, float trace) {
  return op.normalises ? 1 / (sqrt(trace) + 1e-7F) : 1.0F;
}

RANKFOLD_INLINE void newton_schulz_terms(const NewtonSchulzTerms& op, SquareMatrix matrix, int row,
                                         int column, float factor) {
  // Muon's quintic: steep at 0, at the price of ending near 1 and not at it.
  constexpr float kA = 3.4445F;
  constexpr float kB = -4.775F;
  constexpr float kC = 2.0315F;
  const int index = matrix.first_element + row * matrix.side + column;
  // Powers of the factor could overflow, so it is applied a piece at a time.
  const float gram = op.grams[index] * factor * factor;
  op.low[index] = mul_add(kB, gram, row == column ? kA : 0.0F) * factor * op.scale;
  op.high[index] = kC * gram * factor * factor * factor * op.scale;
}

}  // namespace rankfold::math
