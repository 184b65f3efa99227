#include "reference/musgd.h"

#include <cmath>

namespace rankfold::reference {
namespace {

/// G * y for G = x x^T, where both have a row for each output.
Array gram_times(const Array& x, const Array& y) {
  const int rows = x.shape.n;
  const int64_t columns = x.shape.elements() / rows;
  Array result(x.shape);
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < rows; ++j) {
      double gram = 0;
      for (int k = 0; k < columns; ++k)
        gram += x.values[i * columns + k] * x.values[j * columns + k];
      for (int k = 0; k < columns; ++k)
        result.values[i * columns + k] += gram * y.values[j * columns + k];
    }
  }
  return result;
}

/// Transposing a tall matrix first would only save work.
Array orthogonalised(Array x) {
  double norm = 0;
  for (const double value : x.values) norm = std::hypot(norm, value);
  for (double& value : x.values) value /= norm + 1e-7;
  for (int iteration = 0; iteration < 5; ++iteration) {
    const Array cubic = gram_times(x, x);
    const Array quintic = gram_times(x, cubic);
    for (size_t i = 0; i < x.values.size(); ++i) {
      x.values[i] = 3.4445 * x.values[i] - 4.775 * cubic.values[i] + 2.0315 * quintic.values[i];
    }
  }
  return x;
}

}  // namespace

void MuSgd::step(const Array& gradient) {
  Array ahead(weight.shape);
  for (size_t i = 0; i < weight.values.size(); ++i) {
    mean.values[i] = momentum * mean.values[i] + (1 - momentum) * gradient.values[i];
    ahead.values[i] = momentum * mean.values[i] + (1 - momentum) * gradient.values[i];
  }
  const Array direction = orthogonalised(ahead);
  for (size_t i = 0; i < weight.values.size(); ++i) {
    double& w = weight.values[i];
    w -= 0.2 * rate * direction.values[i];
    const double g = gradient.values[i] + weight_decay * w;
    velocity.values[i] = momentum * velocity.values[i] + g;
    w -= rate * (g + momentum * velocity.values[i]);
  }
}

}  // namespace rankfold::reference
