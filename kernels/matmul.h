// Many small fp32 matrix products in one launch: the algebra on the weights of factorised layers.
#pragma once

#include "kernels/operands.h"

namespace rankfold {

/// Element (row, column) of matrix `batch` is at the sum of each index times its stride, so a
/// transpose is a swap of strides.
struct MatrixLayout {
  int row_stride = 0;
  int column_stride = 0;
  int batch_stride = 0;

  RANKFOLD_INLINE MatrixLayout transposed() const {
    return {column_stride, row_stride, batch_stride};
  }
};

/// For each of `batches`: result[rows, columns] (+)= left[rows, depth] * right[depth, columns].
struct MatrixProduct {
  const float* left = nullptr;
  const float* right = nullptr;
  float* result = nullptr;
  /// Optional: gets the result too, rounded, in the same layout.
  BFloat16* rounded_result = nullptr;
  MatrixLayout left_layout;
  MatrixLayout right_layout;
  MatrixLayout result_layout;
  int rows = 1;
  int columns = 1;
  int depth = 1;
  int batches = 1;
  bool accumulates = false;
};

/// Independent of each other. The capacity keeps a CUDA kernel's arguments under 4 KB.
struct MatrixProducts {
  InlineList<MatrixProduct, 40> products;
  /// Optional: nothing is done if it holds false.
  const bool* condition = nullptr;
};

void run(const MatrixProducts& op, Cpu on);
void run(const MatrixProducts& op, Cuda on);

}  // namespace rankfold
