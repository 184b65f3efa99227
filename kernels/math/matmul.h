// What the back ends of kernels/matmul.h have in common.
#pragma once

#include <utility>

#include "kernels/matmul.h"

namespace rankfold::math {

RANKFOLD_INLINE int offset_of(const MatrixLayout& layout, int batch, int row, int column) {
  return batch * layout.batch_stride + row * layout.row_stride + column * layout.column_stride;
}

/// The same work, seen as result' = right' * left'.
inline MatrixProduct transposed(MatrixProduct product) {
  std::swap(product.left, product.right);
  std::swap(product.left_layout, product.right_layout);
  std::swap(product.rows, product.columns);
  for (MatrixLayout* layout :
       {&product.left_layout, &product.right_layout, &product.result_layout}) {
    *layout = layout->transposed();
  }
  return product;
}

RANKFOLD_INLINE void write_result(const MatrixProduct& product, int offset, float sum) {
  if (product.accumulates) sum += product.result[offset];
  product.result[offset] = sum;
  if (product.rounded_result) product.rounded_result[offset] = BFloat16(sum);
}

}  // namespace rankfold::math
