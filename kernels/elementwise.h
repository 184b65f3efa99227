// Operations that treat each pixel alone. Views of one operation share shape and type.
#pragma once

#include "kernels/operands.h"

namespace rankfold {

/// output = value of `input` + value of `addend`, which is optional.
struct Materialise {
  ActivationView input;
  ActivationView addend;
  View output;
};

/// Hands `source` to `sink`, the gradient of `input`. The two may be the same view, which finishes
/// a gradient in place.
struct PassGradient {
  View source;
  ActivationView input;
  GradientSink sink;
  void* scratch = nullptr;
};

/// Adds each channel's sum over all pixels to `sums`: the gradient of a bias.
struct SumPixels {
  View input;
  float* sums = nullptr;
  void* scratch = nullptr;
};

struct Clear {
  View output;
};

size_t scratch_bytes(const PassGradient& op, Cpu on);
size_t scratch_bytes(const PassGradient& op, Cuda on);
size_t scratch_bytes(const SumPixels& op, Cpu on);
size_t scratch_bytes(const SumPixels& op, Cuda on);

void run(const Materialise& op, Cpu on);
void run(const Materialise& op, Cuda on);
void run(const PassGradient& op, Cpu on);
void run(const PassGradient& op, Cuda on);
void run(const SumPixels& op, Cpu on);
void run(const SumPixels& op, Cuda on);
void run(const Clear& op, Cpu on);
void run(const Clear& op, Cuda on);

}  // namespace rankfold
