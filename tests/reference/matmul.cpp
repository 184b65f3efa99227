#include "reference/matmul.h"

namespace rankfold::reference {

Array multiply(const Array& left, const Array& right) {
  Array result(left.shape.with_channels(right.shape.c));
  for (int batch = 0; batch < left.shape.n; ++batch) {
    for (int row = 0; row < left.shape.w; ++row) {
      for (int step = 0; step < left.shape.c; ++step) {
        for (int column = 0; column < right.shape.c; ++column) {
          result(batch, 0, row, column) +=
              left(batch, 0, row, step) * right(batch, 0, step, column);
        }
      }
    }
  }
  return result;
}

Array transpose(const Array& matrices) {
  Array result({matrices.shape.n, 1, matrices.shape.c, matrices.shape.w});
  for (int batch = 0; batch < matrices.shape.n; ++batch) {
    for (int row = 0; row < matrices.shape.w; ++row) {
      for (int column = 0; column < matrices.shape.c; ++column) {
        result(batch, 0, column, row) = matrices(batch, 0, row, column);
      }
    }
  }
  return result;
}

}  // namespace rankfold::reference
