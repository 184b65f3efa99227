// The functions of decomp/matrix.h that need Eigen.

// Layers are fitted in parallel already, and results must not depend on the number of threads.
#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>

#include "decomp/matrix.h"

namespace rankfold::decomp {
namespace {

/// Eigen's matrices are column-major.
Eigen::Map<Eigen::MatrixXd> transpose_of(Matrix& matrix) {
  return {matrix.values.data(), matrix.columns, matrix.rows};
}

}  // namespace

Matrix leading_vectors(const HostMatrixView& matrix, int count) {
  Matrix gram = product(matrix, matrix.transposed());
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(transpose_of(gram));
  // The eigenvalues ascend.
  return Matrix(HostMatrixView{.data = &solver.eigenvectors()(0, gram.rows - 1),
                               .rows = gram.rows,
                               .columns = count,
                               .row_stride = 1,
                               .column_stride = -gram.rows});
}

Matrix solve_from_right(Matrix system, Matrix target) {
  auto in_place = transpose_of(system);
  Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>>(in_place).solveInPlace(transpose_of(target));
  return target;
}

}  // namespace rankfold::decomp
