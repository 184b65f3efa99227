// Dense convolution, with its neighbours fused in (see kernels/operands.h).
//
// All views of one operation have the same type, fp32 or bf16, and sums are kept in fp32. Weights
// are dense and shaped {outputs, height, width, inputs}. Any channel count, stride and alignment
// works; pixels on 16-byte boundaries are fast. Padding is zero *after* the input's activation.
#pragma once

#include "kernels/operands.h"

namespace rankfold {

struct Extent {
  int h = 1;
  int w = 1;

  friend bool operator==(const Extent&, const Extent&) = default;
};

/// Kernel sides are 1 to 7, strides 1 or 2, and padding is less than the kernel's side.
struct ConvGeometry {
  Extent kernel;
  Extent stride;
  Extent padding{0, 0};

  /// A k x k kernel padded by k / 2.
  static ConvGeometry square(int side, int step = 1) {
    return {.kernel = {side, side}, .stride = {step, step}, .padding = {side / 2, side / 2}};
  }

  RANKFOLD_INLINE int taps() const { return kernel.h * kernel.w; }

  RANKFOLD_INLINE Shape output_shape(Shape input, int outputs) const {
    return {input.n, (input.h + 2 * padding.h - kernel.h) / stride.h + 1,
            (input.w + 2 * padding.w - kernel.w) / stride.w + 1, outputs};
  }

  friend bool operator==(const ConvGeometry&, const ConvGeometry&) = default;
};

/// output = activate(scale * sum + shift) + residual. Each part is optional.
struct ConvEpilogue {
  const float* scale = nullptr;
  const float* shift = nullptr;
  Nonlinearity nonlinearity = Nonlinearity::kNone;
  View residual;
};

struct ConvForward {
  ConvGeometry geometry;
  ActivationView input;
  View weight;
  View output;
  ConvEpilogue epilogue;
  /// Optional, and only with an empty epilogue.
  BatchNormalisation batch_norm;
  void* scratch = nullptr;
};

/// Either gradient, or both.
struct ConvBackward {
  ConvGeometry geometry;
  ActivationView input;
  View weight;
  GradientSource output_gradient;
  GradientSink input_gradient;
  /// Laid out as `weight`, in fp32, and added to.
  float* weight_gradient = nullptr;
  void* scratch = nullptr;
};

/// What is known of a convolution while it is being recorded.
struct ConvProblem {
  ConvGeometry geometry;
  Shape input;
  int outputs = 0;
  DType dtype = DType::kFloat32;
};

/// Whether one `ConvBackward` for both gradients beats two, which could run side by side.
bool fuses_gradients(const ConvProblem& problem, Cpu on);
bool fuses_gradients(const ConvProblem& problem, Cuda on);

size_t scratch_bytes(const ConvForward& op, Cpu on);
size_t scratch_bytes(const ConvForward& op, Cuda on);
size_t scratch_bytes(const ConvBackward& op, Cpu on);
size_t scratch_bytes(const ConvBackward& op, Cuda on);

void run(const ConvForward& op, Cpu on);
void run(const ConvForward& op, Cuda on);
void run(const ConvBackward& op, Cpu on);
void run(const ConvBackward& op, Cuda on);

}  // namespace rankfold
