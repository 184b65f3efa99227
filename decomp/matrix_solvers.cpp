// The functions of decomp/matrix.h that need Eigen.

// Layers are fitted in parallel already, and results must not depend on the number of threads.
#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>

#include "core/portable.h"
#include "decomp/matrix.h"

namespace rankfold::decomp {
namespace {

/// Eigen's matrices are column-major.
Eigen::Map<Eigen::MatrixXd> transpose_of(Matrix& matrix) {
  return {matrix.values.data(), matrix.columns, matrix.rows};
}

/// Overwrites the row-major X with L^-1 X, given the lower triangle -L. Halving turns nearly all of
/// the work into products, which run several times as fast as Eigen's own substitution.
void substitute(const HostMatrixView& negated, double* x, int columns) {
  constexpr int kTooFewForAProduct = 6;
  const int rows = negated.rows;
  if (rows <= kTooFewForAProduct) {
    for (int row = 0; row < rows; ++row) {
      Eigen::Map<Eigen::ArrayXd> solved(x + row * columns, columns);
      for (int above = 0; above < row; ++above) {
        solved += negated(row, above) * Eigen::Map<Eigen::ArrayXd>(x + above * columns, columns);
      }
      solved *= -1 / negated(row, row);
    }
    return;
  }
  const int top = round_up(rows / 2, kTooFewForAProduct);
  const int bottom = rows - top;
  substitute(negated.block(0, 0, top, top), x, columns);
  add_product(negated.block(top, 0, bottom, top), {x, top, columns, columns}, x + top * columns);
  substitute(negated.block(top, top, bottom, bottom), x + top * columns, columns);
}

}  // namespace

Matrix leading_vectors(const HostMatrixView& matrix, int count) {
  Matrix gram = product(matrix, matrix.transposed());
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(transpose_of(gram));
  // The eigenvalues ascend.
  const HostMatrixView as_rows{solver.eigenvectors().data(), gram.rows, gram.rows, gram.rows};
  return Matrix(as_rows.upside_down().block(0, 0, count, gram.rows).transposed());
}

Matrix solve_from_right(Matrix system, const Matrix& target) {
  auto lower = transpose_of(system);
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> in_place(lower);
  for (double& value : system.values) value = -value;

  Matrix solution(target.transposed());
  substitute(system.transposed(), solution.row(0), solution.columns);
  // Backwards, the upper triangular transpose is a lower triangle too.
  solution = Matrix(solution.view().upside_down());
  substitute(system.transposed().upside_down().transposed().upside_down(), solution.row(0),
             solution.columns);
  return Matrix(solution.view().upside_down().transposed());
}

}  // namespace rankfold::decomp
