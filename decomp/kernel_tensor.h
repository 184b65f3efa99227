// A convolution's kernel as a three-way tensor in float64: outputs x taps x inputs.
#pragma once

#include "decomp/matrix.h"

namespace rankfold::decomp {

struct KernelTensor {
  int taps = 1;
  /// A row for each output and tap, and a column for each input.
  Matrix matrix;

  int outputs() const { return matrix.rows / taps; }
  int inputs() const { return matrix.columns; }
  double squared_norm() const { return inner_product(matrix, matrix); }

  const double* row(int output, int tap) const { return matrix.row(output * taps + tap); }

  /// The unfolding with a row for each output.
  HostMatrixView by_output() const {
    return {matrix.values.data(), outputs(), taps * inputs(), int64_t{taps} * inputs()};
  }

  /// With inputs and outputs exchanged, so that one piece of code serves both sides.
  KernelTensor mirrored() const {
    KernelTensor mirror{taps, Matrix(inputs() * taps, outputs())};
    for (int output = 0; output < outputs(); ++output) {
      for (int tap = 0; tap < taps; ++tap) {
        for (int input = 0; input < inputs(); ++input) {
          mirror.matrix.row(input * taps + tap)[output] = row(output, tap)[input];
        }
      }
    }
    return mirror;
  }

  /// Has an input for each column of `factor`, which has a row for each of this one's.
  KernelTensor contract_inputs(const Matrix& factor) const {
    return {taps, product(matrix.view(), factor.view())};
  }
};

}  // namespace rankfold::decomp
