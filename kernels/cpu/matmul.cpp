// Small fp32 products side by side, on kernels/cpu/gemm.h. A task owns one panel of one result. It
// packs that panel of the right operand, a slab of the depth at a time; the left one is gathered
// from where it lies, so its layout does not matter.
#include "kernels/math/matmul.h"

#include <algorithm>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"
#include "kernels/math/window.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

/// These bound a task's buffers, which lie on the stack. Many rows pay for the packing.
constexpr int kSlab = 192;
constexpr int kPanelRows = 192;

struct Panel {
  int batch = 0;
  int first_row = 0;
  int rows = 0;
  int first_column = 0;
  int columns = 0;

  /// Of its buffers.
  int pitch() const { return round_up(columns, kLanes); }
};

void pack_slab(const MatrixProduct& product, Panel panel, int first_depth, int depth, float* to) {
  const MatrixLayout layout = product.right_layout;
  const float* from =
      product.right + math::offset_of(layout, panel.batch, first_depth, panel.first_column);
  for (int step = 0; step < depth; ++step, from += layout.row_stride, to += panel.pitch()) {
    if (layout.column_stride == 1) {
      for (int at = 0; at < panel.columns; at += kLanes)
        store(load(from + at, panel.columns - at), to + at);
    } else {
      store(Floats(0.0F), to + panel.pitch() - kLanes);
      for (int at = 0; at < panel.columns; ++at) to[at] = from[at * layout.column_stride];
    }
  }
}

void write_row(const MatrixProduct& product, int offset, const float* sums, int columns) {
  const int stride = product.result_layout.column_stride;
  int column = 0;
  for (; stride == 1 && column + kLanes <= columns; column += kLanes) {
    Floats sum = load(sums + column);
    if (product.accumulates) sum += load(product.result + offset + column);
    store(sum, product.result + offset + column);
    if (product.rounded_result) store(sum, product.rounded_result + offset + column);
  }
  for (; column < columns; ++column) {
    math::write_result(product, offset + column * stride, sums[column]);
  }
}

HWY_FLATTEN void multiply_panel(const MatrixProduct& product, Panel panel, int kernel_width) {
  const MatrixLayout left = product.left_layout;
  int32_t left_rows[kPanelRows];
  int32_t left_columns[kSlab];
  for (int row = 0; row < panel.rows; ++row) left_rows[row] = row * left.row_stride;
  for (int step = 0; step < std::min(kSlab, product.depth); ++step) {
    left_columns[step] = step * left.column_stride;
  }

  alignas(64) float packed[kSlab * kWidestPanel];
  alignas(64) float sums[kPanelRows * kWidestPanel];
  for (int done = 0; done < product.depth; done += kSlab) {
    const int depth = std::min(kSlab, product.depth - done);
    pack_slab(product, panel, done, depth, packed);
    const float* first = product.left + math::offset_of(left, panel.batch, panel.first_row, done);
    cpu::multiply({.left = {first, left_rows, left_columns},
                   .right = {packed, panel.pitch(), kernel_width},
                   .result = {sums, panel.pitch(), kernel_width},
                   .rows = panel.rows,
                   .columns = panel.columns,
                   .depth = depth,
                   .panel_width = kernel_width,
                   .accumulates = done > 0});
  }
  for (int row = 0; row < panel.rows; ++row) {
    const int offset = math::offset_of(product.result_layout, panel.batch, panel.first_row + row,
                                       panel.first_column);
    write_row(product, offset, sums + row * panel.pitch(), panel.columns);
  }
}

/// Vectors go along the result's contiguous side, unless that would leave them mostly empty.
MatrixProduct oriented(const MatrixProduct& product) {
  const bool keeps = std::min(product.rows, product.columns) < kLanes
                         ? product.columns >= product.rows
                         : product.result_layout.column_stride <= product.result_layout.row_stride;
  return keeps ? product : math::transposed(product);
}

/// A deep slab stays in the first-level cache only at the micro-kernel's own width. A shallow one
/// is too little work for a task at that width.
int panel_width(const MatrixProduct& product, int kernel_width) {
  return product.depth <= kSlab / 3 ? kWidestPanel : kernel_width;
}

/// Has a pixel for each panel of the result.
Shape panels_of(const MatrixProduct& product, int width) {
  return {product.batches, ceil_div(product.rows, kPanelRows), ceil_div(product.columns, width)};
}

Panel panel_at(const MatrixProduct& product, int width, int index) {
  const math::Pixel at = math::pixel_at(panels_of(product, width), index);
  return {.batch = at.image,
          .first_row = at.row * kPanelRows,
          .rows = std::min(kPanelRows, product.rows - at.row * kPanelRows),
          .first_column = at.column * width,
          .columns = std::min(width, product.columns - at.column * width)};
}

void multiply_all(const MatrixProducts& op, Cpu on) {
  if (op.condition && !*op.condition) return;
  const int kernel_width = cpu::vector_unit().panel_vectors * kLanes;
  auto products = op.products;
  int64_t first_tasks[decltype(products)::kCapacity + 1] = {};
  for (int index = 0; index < products.size; ++index) {
    MatrixProduct& product = products.items[index];
    product = oriented(product);
    first_tasks[index + 1] =
        first_tasks[index] + panels_of(product, panel_width(product, kernel_width)).pixels();
  }
  parallel_for(on, first_tasks[products.size], [&](int64_t task, int /*thread*/) {
    const int64_t* first = std::upper_bound(first_tasks, first_tasks + products.size, task) - 1;
    const MatrixProduct& product = products.items[first - first_tasks];
    const int width = panel_width(product, kernel_width);
    multiply_panel(product, panel_at(product, width, static_cast<int>(task - *first)),
                   kernel_width);
  });
}

}  // namespace
}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold {

RANKFOLD_RUN_ON_BEST_TARGET(MatrixProducts, multiply_all)

}  // namespace rankfold
#endif
