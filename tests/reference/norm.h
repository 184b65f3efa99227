// Naive batch norm and activations, straight from their definitions.
#pragma once

#include <vector>

#include "kernels/math/activation.h"
#include "reference/array.h"

namespace rankfold::reference {

double activate(Nonlinearity kind, double z);
double activation_slope(Nonlinearity kind, double z);

struct Moments {
  std::vector<double> mean;
  /// Biased.
  std::vector<double> variance;
};
Moments moments(const Array& input);

struct Norm {
  Array gamma;
  Array beta;
  Nonlinearity nonlinearity = Nonlinearity::kNone;
  double epsilon = 1e-3;
};

/// Normalises by the batch's own statistics, then activates.
Array batch_norm(const Array& raw, const Norm& norm);

struct NormGradients {
  /// With respect to the activation's argument.
  Array dz;
  Array raw;
  Array gamma;
  Array beta;
};
NormGradients batch_norm_backward(const Array& raw, const Norm& norm, const Array& output_gradient);

}  // namespace rankfold::reference
