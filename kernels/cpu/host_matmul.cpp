// result += left * right. A panel of `right`, two vectors wide, is packed to stay in the L1 cache,
// and the rows of `left` stream past it, six at a time. The multiply-add units limit the speed.
#include "kernels/host_matmul.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/host_matmul.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

using DoubleTag = hn::ScalableTag<double>;
constexpr int kDoubleLanes = static_cast<int>(hn::MaxLanes(DoubleTag()));

/// Twelve sums, two vectors of `right` and a broadcast fill AVX2's sixteen registers.
constexpr int kTileRows = 6;
constexpr int kPanelWidth = 2 * kDoubleLanes;
/// Half of a 32 KB L1 cache with AVX2.
constexpr int kPanelDepth = 256;

struct Panel {
  /// Zero beyond `columns`.
  HWY_ALIGN double values[kPanelDepth][kPanelWidth];
  int first_row, rows, first_column, columns;
};

void pack(const HostMatrixView& right, Panel& panel) {
  const bool is_one_run = right.column_stride == 1 && panel.columns == kPanelWidth;
  for (int row = 0; row < panel.rows; ++row) {
    if (is_one_run) {
      hwy::CopyBytes<sizeof(panel.values[row])>(&right(panel.first_row + row, panel.first_column),
                                                panel.values[row]);
      continue;
    }
    for (int column = 0; column < kPanelWidth; ++column) {
      panel.values[row][column] =
          column < panel.columns ? right(panel.first_row + row, panel.first_column + column) : 0;
    }
  }
}

HWY_INLINE void add_lanes(hn::Vec<DoubleTag> sums, double* to, int count) {
  const DoubleTag tag;
  if (count >= kDoubleLanes) return hn::StoreU(hn::Add(sums, hn::LoadU(tag, to)), tag, to);
  HWY_ALIGN double lanes[kDoubleLanes];
  hn::Store(sums, tag, lanes);
  for (int lane = 0; lane < count; ++lane) to[lane] += lanes[lane];
}

void add_tile(const HostMatrixView& left, int first_row, const Panel& panel, double* result,
              int64_t result_stride) {
  const DoubleTag tag;
  const int rows = std::min(kTileRows, left.rows - first_row);
  const double* from[kTileRows];
  hn::Vec<DoubleTag> low[kTileRows] = {};
  hn::Vec<DoubleTag> high[kTileRows] = {};
  RANKFOLD_UNROLLED
  for (int row = 0; row < kTileRows; ++row) {
    from[row] = &left(first_row + std::min(row, rows - 1), panel.first_row);
  }
  for (int depth = 0; depth < panel.rows; ++depth) {
    const auto right_low = hn::Load(tag, panel.values[depth]);
    const auto right_high = hn::Load(tag, panel.values[depth] + kDoubleLanes);
    RANKFOLD_UNROLLED
    for (int row = 0; row < kTileRows; ++row) {
      const auto factor = hn::Set(tag, from[row][depth * left.column_stride]);
      low[row] = hn::MulAdd(factor, right_low, low[row]);
      high[row] = hn::MulAdd(factor, right_high, high[row]);
    }
  }
  RANKFOLD_UNROLLED
  for (int row = 0; row < kTileRows; ++row) {
    if (row >= rows) continue;
    double* to = result + (first_row + row) * result_stride + panel.first_column;
    add_lanes(low[row], to, panel.columns);
    add_lanes(high[row], to + kDoubleLanes, panel.columns - kDoubleLanes);
  }
}

void add_panels(const HostMatrixView& left, const HostMatrixView& right, double* result) {
  Panel panel;
  for (panel.first_row = 0; panel.first_row < right.rows; panel.first_row += kPanelDepth) {
    panel.rows = std::min(kPanelDepth, right.rows - panel.first_row);
    for (panel.first_column = 0; panel.first_column < right.columns;
         panel.first_column += kPanelWidth) {
      panel.columns = std::min(kPanelWidth, right.columns - panel.first_column);
      pack(right, panel);
      for (int row = 0; row < left.rows; row += kTileRows) {
        add_tile(left, row, panel, result, right.columns);
      }
    }
  }
}

}  // namespace
}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold {
namespace cpu {
namespace {

HWY_EXPORT(add_panels);

/// So many rows of `left` and of the result stay in the L2 cache while all panels pass.
constexpr int kBlockRows = 144;

void add_blocks(const HostMatrixView& left, const HostMatrixView& right, double* result) {
  for (int row = 0; row < left.rows; row += kBlockRows) {
    const HostMatrixView block =
        left.block(row, 0, std::min(kBlockRows, left.rows - row), left.columns);
    HWY_DYNAMIC_DISPATCH(add_panels)(block, right, result + int64_t{row} * right.columns);
  }
}

}  // namespace
}  // namespace cpu

void add_product(const HostMatrixView& left, const HostMatrixView& right, double* result) {
  cpu::add_blocks(left, right, result);
}

}  // namespace rankfold
#endif
