// Nearest-neighbour upsampling to twice the height and width.
#pragma once

#include "kernels/operands.h"

namespace rankfold {

struct UpsampleForward {
  ActivationView input;
  View output;
};

struct UpsampleBackward {
  View output_gradient;
  ActivationView input;
  GradientSink input_gradient;
  void* scratch = nullptr;
};

size_t scratch_bytes(const UpsampleBackward& op, Cpu on);
size_t scratch_bytes(const UpsampleBackward& op, Cuda on);

void run(const UpsampleForward& op, Cpu on);
void run(const UpsampleForward& op, Cuda on);
void run(const UpsampleBackward& op, Cpu on);
void run(const UpsampleBackward& op, Cuda on);

}  // namespace rankfold
