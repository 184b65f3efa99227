// Batch norm of values that no convolution has just produced, as in DenseNet. Consumers apply it as
// they do any other (see kernels/operands.h).
#pragma once

#include "kernels/operands.h"

namespace rankfold {

/// Fills `norm` from the statistics of `input`.
struct MeasureBatch {
  View input;
  BatchNormalisation norm;
  void* scratch = nullptr;
};

/// Hands the raw gradient of `source`, which must have raw values, to `sink`, the gradient of
/// `input`.
struct PassRawGradient {
  GradientSource source;
  ActivationView input;
  GradientSink sink;
  void* scratch = nullptr;
};

size_t scratch_bytes(const MeasureBatch& op, Cpu on);
size_t scratch_bytes(const MeasureBatch& op, Cuda on);
size_t scratch_bytes(const PassRawGradient& op, Cpu on);
size_t scratch_bytes(const PassRawGradient& op, Cuda on);

void run(const MeasureBatch& op, Cpu on);
void run(const MeasureBatch& op, Cuda on);
void run(const PassRawGradient& op, Cpu on);
void run(const PassRawGradient& op, Cuda on);

}  // namespace rankfold
