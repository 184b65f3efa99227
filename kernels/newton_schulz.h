// The element-wise parts of MuSGD's matrix rule; kernels/matmul.h does the products between them.
//
// With G = X X^T, an iteration sets X to (a I + b G + c G^2) X, which drives its singular values
// towards 1.
#pragma once

#include "kernels/optimizer_step.h"

namespace rankfold {

/// Sets `updates` to whether `plan` does. If so: m = momentum * m + (1 - momentum) * g for the
/// clipped gradient g, and x = momentum * m + (1 - momentum) * g.
struct LookAhead {
  const math::StepPlan* plan = nullptr;
  const float* gradients = nullptr;
  float* m = nullptr;
  float* x = nullptr;
  int size = 0;
  bool* updates = nullptr;
};

void run(const LookAhead& op, Cpu on);
void run(const LookAhead& op, Cuda on);

/// A dense square matrix within a buffer.
struct SquareMatrix {
  int first_element = 0;
  int side = 0;
};

/// For each G in `grams`, writes low = a I + b G and high = c G, times `scale`, to the same places
/// in their buffers. The iteration's polynomial is then low + high * G.
struct NewtonSchulzTerms {
  const SquareMatrix* matrices = nullptr;
  int count = 0;
  const float* grams = nullptr;
  float* low = nullptr;
  float* high = nullptr;
  float scale = 1;
  /// Makes the iteration start by dividing X by its Frobenius norm, the root of G's trace.
  bool normalises = false;
  /// Nothing is done if it holds false.
  const bool* condition = nullptr;
};

void run(const NewtonSchulzTerms& op, Cpu on);
void run(const NewtonSchulzTerms& op, Cuda on);

}  // namespace rankfold
