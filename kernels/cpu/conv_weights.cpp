#include "kernels/cpu/conv_weights.h"

#include <algorithm>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/winograd.h"

namespace rankfold::cpu {
namespace {

/// Source channels in one task: a cache line of a kernel that is read along them.
constexpr int kChunk = 16;
constexpr int kChunkFloats = kChunk * kWidestPanel;

/// The weights between a chunk of source channels and a panel of target channels.
struct Piece {
  int panel = 0;
  int first_row = 0;
  int rows = 0;
  int columns = 0;
  int panel_width = 0;
  /// In a kernel shaped {outputs, height, width, inputs}.
  int64_t start = 0;
  int row_stride = 0;
  int column_stride = 0;
  int tap_stride = 0;

  int floats() const { return rows * panel_width; }
  int64_t corner(const Tap& tap) const { return start + tap.index * tap_stride; }
  float* within(const PackedLayout& layout, float* data, int plane) const {
    return layout.matrix(data, panel, plane).at(0, first_row);
  }

  /// Calls `body(in_kernel, in_panel)` with both offsets of each weight of a tap, in the kernel's
  /// order: its long strides would keep a walk across them to a few sets of L1.
  template <class Body>
  void for_each_weight(const Body& body) const {
    if (column_stride == 1) {
      for (int64_t row = 0; row < rows; ++row) {
#pragma omp simd
        for (int64_t column = 0; column < columns; ++column)
          body(row * row_stride + column, row * panel_width + column);
      }
      return;
    }
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row)
        body(column * column_stride + row * row_stride, row * panel_width + column);
    }
  }
};

template <class Body>
void for_each_piece(const ConvPlan& plan, Cpu on, const Body& body) {
  const Sweep& sweep = plan.sweep;
  const bool is_forward = sweep.direction == Direction::kForward;
  const int inputs = is_forward ? sweep.source.c : sweep.target.c;
  const int row_stride = is_forward ? 1 : sweep.taps.size * inputs;
  const int column_stride = is_forward ? sweep.taps.size * inputs : 1;
  const int chunks = ceil_div(sweep.source.c, kChunk);
  parallel_for(on, plan.panels() * chunks, [&](int64_t task, int /*thread*/) {
    const int panel = static_cast<int>(task / chunks);
    const int row = static_cast<int>(task % chunks) * kChunk;
    const int column = panel * plan.panel_width;
    body(Piece{.panel = panel,
               .first_row = row,
               .rows = std::min(kChunk, sweep.source.c - row),
               .columns = std::min(plan.panel_width, sweep.target.c - column),
               .panel_width = plan.panel_width,
               .start = int64_t{row} * row_stride + int64_t{column} * column_stride,
               .row_stride = row_stride,
               .column_stride = column_stride,
               .tap_stride = inputs});
  });
}

/// Fills [rows][panel_width].
void gather(const View& weight, const Piece& piece, const Tap& tap, float* to) {
  if (piece.columns < piece.panel_width) std::fill_n(to, piece.floats(), 0.0F);
  with_element_type(weight.dtype, [&]<class T>(T) {
    const T* from = weight.as<T>() + piece.corner(tap);
    piece.for_each_weight([=](int64_t in_kernel, int64_t in_panel) {
      to[in_panel] = static_cast<float>(from[in_kernel]);
    });
  });
}

void pack_direct(const ConvPlan& plan, const View& weight, const Piece& piece, float* packed) {
  for (int plane = 0; plane < plan.sweep.taps.size; ++plane) {
    gather(weight, piece, plan.sweep.taps.items[plane],
           piece.within(weight_layout(plan), packed, plane));
  }
}

void pack_paired(const ConvPlan& plan, const View& weight, const Piece& piece, float* packed) {
  const int width = piece.panel_width;
  alignas(64) float staged[kChunkFloats];
  for (int plane = 0; plane < plan.sweep.taps.size; ++plane) {
    gather(weight, piece, plan.sweep.taps.items[plane], staged);
    const PanelMatrix pairs = weight_layout(plan).matrix(packed, piece.panel, plane);
    for (int row = 0; row < piece.rows; row += 2) {
      const Runs two_rows{staged + row * width, 1, std::min(2, piece.rows - row) * width,
                          2 * width};
      pair_distant(two_rows, width, width, pairs.at(0, (piece.first_row + row) / 2));
    }
  }
}

void pack_winograd(const ConvPlan& plan, const View& weight, const Piece& piece, float* packed) {
  alignas(64) float staged[winograd::kTaps * kChunkFloats];
  const winograd::Planes taps{.data = staged, .plane_pitch = piece.floats()};
  for (int plane = 0; plane < winograd::kTaps; ++plane) {
    gather(weight, piece, plan.sweep.taps.items[plane], taps.plane(plane));
  }
  const PackedLayout layout = weight_layout(plan);
  winograd::transform_weights(
      plan.sweep.winograd_form(), taps, piece.floats(),
      {.data = piece.within(layout, packed, 0), .plane_pitch = layout.plane_floats()});
}

}  // namespace

PackedLayout gradient_layout(const ConvPlan& plan) {
  return {plan.sweep.taps.size, plan.sweep.source.c, plan.panel_width};
}

PackedLayout weight_layout(const ConvPlan& plan) {
  PackedLayout layout = gradient_layout(plan);
  if (plan.method == ConvMethod::kPaired) layout.depth = ceil_div(layout.depth, 2);
  if (plan.method == ConvMethod::kWinograd) layout.planes = winograd::kWeightPlanes;
  return layout;
}

void pack_weights(const ConvPlan& plan, const View& weight, float* packed, Cpu on) {
  const auto pack = plan.method == ConvMethod::kWinograd ? pack_winograd
                    : plan.method == ConvMethod::kPaired ? pack_paired
                                                         : pack_direct;
  for_each_piece(plan, on, [&](const Piece& piece) { pack(plan, weight, piece, packed); });
}

void add_weight_gradients(const ConvPlan& plan, float* parts, float* weight_gradient, Cpu on) {
  const PackedLayout layout = gradient_layout(plan);
  const auto part_floats = static_cast<int>(layout.panel_floats() * plan.panels());
  for_each_piece(plan, on, [&](const Piece& piece) {
    alignas(64) float total[kChunkFloats];
    for (int plane = 0; plane < layout.planes; ++plane) {
      add_runs({piece.within(layout, parts, plane), plan.parts, piece.floats(), part_floats},
               total);
      float* to = weight_gradient + piece.corner(plan.sweep.taps.items[plane]);
      piece.for_each_weight(
          [&](int64_t in_kernel, int64_t in_panel) { to[in_kernel] += total[in_panel]; });
    }
  });
}

}  // namespace rankfold::cpu
