// The float64 linear algebra that fitting needs. Eigen, which is slow to compile, stays behind it.
#pragma once

#include <vector>

#include "kernels/host_matmul.h"

namespace rankfold::decomp {

/// Dense and row-major.
struct Matrix {
  int rows = 0;
  int columns = 0;
  std::vector<double> values;

  Matrix() = default;
  /// Filled with zeros.
  Matrix(int height, int width) : rows(height), columns(width), values(int64_t{height} * width) {}
  explicit Matrix(const HostMatrixView& source);

  static Matrix identity(int side);

  double* row(int index) { return values.data() + int64_t{index} * columns; }
  const double* row(int index) const { return values.data() + int64_t{index} * columns; }

  HostMatrixView view() const { return {values.data(), rows, columns, columns}; }
  HostMatrixView transposed() const { return view().transposed(); }

  void scale_columns(const std::vector<double>& factors);
};

Matrix product(const HostMatrixView& left, const HostMatrixView& right);

/// The sum of the element-wise products.
double inner_product(const Matrix& a, const Matrix& b);

/// Scales each column to length 1 and returns the lengths it had. A column of zeros is replaced by
/// that of `fallback`.
std::vector<double> normalise_columns(Matrix& matrix, const Matrix& fallback);

/// The first `count` left singular vectors, as columns.
Matrix leading_vectors(const HostMatrixView& matrix, int count);

/// matrix = left * diag(values) * right^T, with a term for each index of the shorter side, the
/// largest first.
struct SingularTriples {
  Matrix left;
  std::vector<double> values;
  Matrix right;
};
SingularTriples singular_triples(const HostMatrixView& matrix);

/// The X for which X * system = target, where `system` is symmetric and positive definite.
Matrix solve_from_right(Matrix system, const Matrix& target);

}  // namespace rankfold::decomp
