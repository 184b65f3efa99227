// Averages over windows that tile the input: its sides are multiples of the output's.
#pragma once

#include "kernels/operands.h"

namespace rankfold {

struct AveragePoolForward {
  ActivationView input;
  View output;
};

struct AveragePoolBackward {
  View output_gradient;
  ActivationView input;
  GradientSink input_gradient;
  void* scratch = nullptr;
};

size_t scratch_bytes(const AveragePoolBackward& op, Cpu on);
size_t scratch_bytes(const AveragePoolBackward& op, Cuda on);

void run(const AveragePoolForward& op, Cpu on);
void run(const AveragePoolForward& op, Cuda on);
void run(const AveragePoolBackward& op, Cpu on);
void run(const AveragePoolBackward& op, Cuda on);

}  // namespace rankfold
