// Records many small matrix products on tensors, in as few launches as kernels/matmul.h allows.
#pragma once

#include <string>
#include <vector>

#include "core/tape.h"
#include "kernels/matmul.h"

namespace rankfold {

/// Row-major matrices, one after the other.
struct Matrices {
  Tensor tensor;
  int rows = 1;
  int columns = 1;
  bool is_transposed = false;

  Matrices holding(Tensor other) const { return {std::move(other), rows, columns}; }
  Matrices transposed() const { return {tensor, columns, rows, !is_transposed}; }
  int count() const { return static_cast<int>(tensor.shape().elements() / rows / columns); }
  MatrixLayout layout() const {
    return {is_transposed ? 1 : columns, is_transposed ? rows : 1, rows * columns};
  }
};

struct Product {
  Matrices left;
  Matrices right;
  Matrices result;
  Tensor rounded_result;
  bool accumulates = false;
};

/// The products must not depend on each other. `condition`, if given, holds the `bool` that says
/// whether they are computed.
void multiply(Tape& tape, const std::string& name, const std::vector<Product>& products,
              const Tensor& condition = {});

}  // namespace rankfold
