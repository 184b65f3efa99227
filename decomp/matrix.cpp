#include "decomp/matrix.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace rankfold::decomp {

Matrix::Matrix(const HostMatrixView& source) : Matrix(source.rows, source.columns) {
  for (int index = 0; index < rows; ++index) {
    for (int column = 0; column < columns; ++column) row(index)[column] = source(index, column);
  }
}

Matrix Matrix::identity(int side) {
  Matrix matrix(side, side);
  for (int index = 0; index < side; ++index) matrix.row(index)[index] = 1;
  return matrix;
}

void Matrix::scale_columns(const std::vector<double>& factors) {
  for (int index = 0; index < rows; ++index) {
    std::transform(factors.begin(), factors.end(), row(index), row(index), std::multiplies());
  }
}

Matrix product(const HostMatrixView& left, const HostMatrixView& right) {
  Matrix result(left.rows, right.columns);
  add_product(left, right, result.values.data());
  return result;
}

double inner_product(const Matrix& a, const Matrix& b) {
  return std::transform_reduce(a.values.begin(), a.values.end(), b.values.begin(), 0.0);
}

std::vector<double> normalise_columns(Matrix& matrix, const Matrix& fallback) {
  std::vector<double> lengths(matrix.columns);
  for (int index = 0; index < matrix.rows; ++index) {
    const double* row = matrix.row(index);
    for (int column = 0; column < matrix.columns; ++column) {
      lengths[column] += row[column] * row[column];
    }
  }
  for (double& length : lengths) length = std::sqrt(length);
  for (int index = 0; index < matrix.rows; ++index) {
    double* row = matrix.row(index);
    for (int column = 0; column < matrix.columns; ++column) {
      row[column] =
          lengths[column] > 0 ? row[column] / lengths[column] : fallback.row(index)[column];
    }
  }
  return lengths;
}

SingularTriples singular_triples(const HostMatrixView& matrix) {
  if (matrix.rows < matrix.columns) {
    SingularTriples triples = singular_triples(matrix.transposed());
    std::swap(triples.left, triples.right);
    return triples;
  }
  SingularTriples triples{.right = leading_vectors(matrix.transposed(), matrix.columns)};
  triples.left = product(matrix, triples.right.view());
  triples.values = normalise_columns(triples.left, Matrix::identity(matrix.rows));
  return triples;
}

}  // namespace rankfold::decomp
