// Max pooling. Padding never wins, and of equal values the first in row-major order does.
#pragma once

#include "kernels/conv.h"

namespace rankfold {

struct MaxPoolForward {
  ConvGeometry window;
  ActivationView input;
  View output;
  /// Optional: the winning tap of each output, as bytes.
  View winners;
};

struct MaxPoolBackward {
  ConvGeometry window;
  View output_gradient;
  View winners;
  ActivationView input;
  GradientSink input_gradient;
  void* scratch = nullptr;
};

size_t scratch_bytes(const MaxPoolBackward& op, Cpu on);
size_t scratch_bytes(const MaxPoolBackward& op, Cuda on);

void run(const MaxPoolForward& op, Cpu on);
void run(const MaxPoolForward& op, Cuda on);
void run(const MaxPoolBackward& op, Cpu on);
void run(const MaxPoolBackward& op, Cuda on);

}  // namespace rankfold
