// A float64 matrix product on the calling thread, for fitting decompositions. Eigen's would serve,
// but a portable build confines it to SSE2.
#pragma once

#include <cstdint>

namespace rankfold {

struct HostMatrixView {
  const double* data = nullptr;
  int rows = 0;
  int columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  const double& operator()(int row, int column) const {
    return data[row * row_stride + column * column_stride];
  }
  HostMatrixView block(int first_row, int first_column, int height, int width) const {
    return {&(*this)(first_row, first_column), height, width, row_stride, column_stride};
  }
  HostMatrixView upside_down() const {
    return {&(*this)(rows - 1, 0), rows, columns, -row_stride, column_stride};
  }
  HostMatrixView transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

/// Adds left * right to the dense, row-major `result`. Fastest if `left` is row-major too.
void add_product(const HostMatrixView& left, const HostMatrixView& right, double* result);

}  // namespace rankfold
