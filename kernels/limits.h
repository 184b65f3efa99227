// Work that nothing but the hardware limits, to measure other kernels against.
#pragma once

#include "core/backend.h"
#include "core/dtype.h"

namespace rankfold {

struct CopyBytes {
  const void* from = nullptr;
  void* to = nullptr;
  size_t bytes = 0;
};

/// Independent multiply-adds in registers, on every core, with the instructions that convolutions
/// use for `dtype`.
struct SpinArithmetic {
  DType dtype = DType::kFloat32;
  /// Written only so that the compiler keeps the work.
  float* result = nullptr;
};

double flops_of(const SpinArithmetic& op, Cpu on);
double flops_of(const SpinArithmetic& op, Cuda on);

void run(const CopyBytes& op, Cpu on);
void run(const CopyBytes& op, Cuda on);
void run(const SpinArithmetic& op, Cpu on);
void run(const SpinArithmetic& op, Cuda on);

}  // namespace rankfold
