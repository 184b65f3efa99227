// Max pooling for the `Lanes` of either back end.
//
// The forward pass is separable: first the best of each row of a window, then the best of those.
// That keeps the row-major order of ties, and the windows of a band of output rows share their
// rows' results, so a 5 x 5 window activates and compares 5 inputs, not 25.
#pragma once

#include "kernels/math/window.h"
#include "kernels/pool.h"

namespace rankfold::math {

template <class T>
struct PoolCandidate {
  T value;
  T tap;
};

/// A NaN beats every number.
template <class T>
RANKFOLD_INLINE PoolCandidate<T> better(PoolCandidate<T> earlier, PoolCandidate<T> later) {
  const auto is_number = later.value == later.value;
  const auto is_greater = later.value > earlier.value;
  return {select(is_number, select(is_greater, later.value, earlier.value), later.value),
          select(is_number, select(is_greater, later.tap, earlier.tap), later.tap)};
}

struct PoolBand {
  /// What 20 rows of 5 x 5 windows lie over, so that SPPF at 640 px is one band.
  static constexpr int kMostInputRows = 24;

  Interval output_rows;
  Interval input_rows;

  RANKFOLD_INLINE static int height(const MaxPoolForward& op) {
    return vertical(op.window).strides_in(kMostInputRows - op.window.kernel.h) + 1;
  }

  /// In each image.
  static int count(const MaxPoolForward& op) { return ceil_div(op.output.shape.h, height(op)); }

  RANKFOLD_INLINE PoolBand(const MaxPoolForward& op, int band)
      : output_rows(Interval{band * height(op), (band + 1) * height(op)}.within(op.output.shape.h)),
        input_rows(vertical(op.window).inputs_under(output_rows).within(op.input.raw.shape.h)) {}
};

/// The best of input row `at.row` under output column `at.column`, with taps counted in that row.
template <class Lanes, class T = typename Lanes::Values>
RANKFOLD_INLINE PoolCandidate<T> best_of_row(const MaxPoolForward& op, Lanes lanes,
                                             const typename Lanes::Norm& norm, Pixel at) {
  const View& raw = op.input.raw;
  const Interval window = horizontal(op.window).inputs_under(at.column);
  const Interval columns = window.within(raw.shape.w);
  const int line = pixel_index(raw.shape, at.image, at.row, 0);
  PoolCandidate<T> best{T(-INFINITY), T(static_cast<float>(columns.begin - window.begin))};
  for (int column = columns.begin; column < columns.end; ++column) {
    best = better(best, {norm.value_of(lanes.read(raw, line + column)),
                         T(static_cast<float>(column - window.begin))});
  }
  return best;
}

/// Writes the output at `at`, given the `best_of_row` of each input row as `row_best(row)`.
template <class Lanes, class RowBest, class T = typename Lanes::Values>
RANKFOLD_INLINE void write_best_of_rows(const MaxPoolForward& op, Lanes lanes,
                                        const RowBest& row_best, Pixel at) {
  const Interval window = vertical(op.window).inputs_under(at.row);
  const Interval rows = window.within(op.input.raw.shape.h);
  PoolCandidate<T> best{};
  for (int row = rows.begin; row < rows.end; ++row) {
    PoolCandidate<T> candidate = row_best(row);
    candidate.tap += T(static_cast<float>((row - window.begin) * op.window.kernel.w));
    best = row == rows.begin ? candidate : better(best, candidate);
  }
  const int pixel = pixel_index(op.output.shape, at.image, at.row, at.column);
  lanes.write(best.value, op.output, pixel);
  if (op.winners) lanes.write_bytes(best.tap, op.winners, pixel);
}

/// An input's gradient is the sum over the windows that it has won.
struct MaxPoolGather {
  ConvGeometry window;
  View gradient;
  View winners;

  template <class Lanes>
  RANKFOLD_INLINE auto operator()(Lanes lanes, Pixel input) const {
    const Interval rows = vertical(window).outputs_over(input.row).within(gradient.shape.h);
    const Interval columns = horizontal(window).outputs_over(input.column).within(gradient.shape.w);
    typename Lanes::Values sum(0.0F);
    for (int row = rows.begin; row < rows.end; ++row) {
      const int row_tap = (input.row - vertical(window).origin(row)) * window.kernel.w;
      for (int column = columns.begin; column < columns.end; ++column) {
        const int tap = row_tap + input.column - horizontal(window).origin(column);
        const int output = pixel_index(gradient.shape, input.image, row, column);
        const auto has_won = lanes.bytes_equal(winners, output, tap);
        sum = select(has_won, sum + lanes.read(gradient, output), sum);
      }
    }
    return sum;
  }
};

}  // namespace rankfold::math
