// Estimates that decide between ways of computing the same thing. They depend on shapes alone, so
// that a choice, and with it the bits of a result, never depends on a timing.
#pragma once

#include "kernels/conv.h"

namespace rankfold {

/// In the time of one dense multiply-add. Only comparable on one device.
double estimated_cost(const ConvProblem& problem, bool depthwise, Cpu on);
double estimated_cost(const ConvProblem& problem, bool depthwise, Cuda on);

}  // namespace rankfold
