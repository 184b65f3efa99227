// Differentiable convolutions over tensors. `Conv` is the module that owns their parameters.
#pragma once

#include <string>

#include "kernels/conv.h"
#include "layers/activation.h"

namespace rankfold {

/// A parameter's value and, in training, the gradient to add to.
struct Trainable {
  Tensor value;
  Tensor gradient;
};

struct Filter {
  std::string name;
  ConvGeometry geometry;
  Trainable weight;
};

/// As `ConvEpilogue`. Only the shift is differentiable.
struct Epilogue {
  Tensor scale;
  Trainable shift;
  Nonlinearity nonlinearity = Nonlinearity::kNone;
  Tensor residual;
};

struct BatchNorm {
  Trainable gamma;
  Trainable beta;
  Tensor staged_mean;
  Tensor staged_variance;
  float epsilon = 0;
  Nonlinearity nonlinearity = Nonlinearity::kNone;

  /// For the kernel that fills `table`.
  BatchNormalisation write(Binder& bind, const Tensor& table) const;
};

Activation conv(Tape& tape, const Activation& input, const Filter& filter,
                const Epilogue& epilogue = {});

/// For training: normalises by the batch's statistics, and leaves that pending on the result.
Activation conv(Tape& tape, const Activation& input, const Filter& filter, const BatchNorm& norm);

/// `input` must be plain, and have no other consumer.
Activation depthwise_conv(Tape& tape, const Activation& input, const Filter& filter);

}  // namespace rankfold
