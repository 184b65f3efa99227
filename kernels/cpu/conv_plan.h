// How a CPU convolution is cut up. docs/kernels.md has the whole picture.
//
// Every convolution is a *sweep* over the pixels of a target tensor, which reads a halo of a source
// tensor around each. With S the im2col matrix of the source, a sweep computes either or both of
//
//   target = S * weights,   weight gradient = S^T * partner,
//
// where the partner has the shape of the target.
//
//   direction   source            target           partner
//   forward     input             output           output gradient
//   backward    output gradient   input gradient   input
#pragma once

#include <optional>

#include "kernels/cpu/conv_tiles.h"
#include "kernels/cpu/winograd.h"

namespace rankfold::cpu {

enum class Direction { kForward, kBackward };

enum class ConvMethod {
  kDirect,
  /// Direct, on pairs of bf16. Only for bf16 tensors.
  kPaired,
  /// Only for 3x3 kernels, with stride 1, or with stride 2 and padding 1.
  kWinograd,
};

struct Tap {
  /// Among the taps of the kernel, in row-major order.
  int index = 0;
  /// Where it reads, from the corner of the halo.
  Extent shift;
};

/// The target pixels `first + target_step * (y, x)`, and the taps that reach them. The data
/// gradient of a strided convolution has a phase for each parity class; all else has one.
struct Phase {
  Extent first;
  int first_tap = 0;
  int taps = 0;
};

/// The geometry of a sweep. Point (y, x) of the grid stands for one target pixel of each phase, and
/// reads the `halo` source pixels from `halo_origin + source_step * (y, x)` on.
struct Sweep {
  Direction direction = Direction::kForward;
  bool makes_target = false;
  bool makes_weight_gradient = false;
  Shape source;
  Shape target;
  Box grid;
  Extent source_step;
  Extent target_step;
  Extent halo_origin;
  Extent halo;
  InlineList<Phase, 4> phases;
  /// By phase, and then by shift. Winograd's method takes all phases at once, and only the order.
  InlineList<Tap, 49> taps;

  /// The source pixels that a box of the grid reads.
  Box source_box(Box points) const {
    return {points.n, (points.h - 1) * source_step.h + halo.h,
            (points.w - 1) * source_step.w + halo.w};
  }
  /// The target pixels, of all phases, that a box of the grid stands for.
  Box target_box(Box points) const {
    return {points.n, points.h * target_step.h, points.w * target_step.w};
  }
  winograd::Form winograd_form() const {
    if (source_step.h > 1) return winograd::Form::kShrinking;
    return target_step.h > 1 ? winograd::Form::kGrowing : winograd::Form::kLevel;
  }
  int products() const { return int{makes_target} + int{makes_weight_gradient}; }
};

/// A task is one *part* (consecutive blocks of the grid) for one *slice* of the target's channels.
/// Blocks and parts fix the order of sums, and follow from the shape alone. Slices change no bit,
/// and follow the number of threads.
struct ConvPlan {
  Sweep sweep;
  ConvMethod method = ConvMethod::kDirect;
  int lanes = 1;
  Box block;
  int parts = 1;
  /// In channels. A slice is whole panels, and a panel is whole vectors.
  int slice_width = 0;
  int panel_width = 0;
  /// The floats from pixel to pixel in tiles.
  int source_pitch = 0;
  int target_pitch = 0;

  Box blocks() const {
    const Box& grid = sweep.grid;
    return {ceil_div(grid.n, block.n), ceil_div(grid.h, block.h), ceil_div(grid.w, block.w)};
  }
  int slices() const { return ceil_div(sweep.target.c, slice_width); }
  int panels() const { return ceil_div(sweep.target.c, panel_width); }
};

/// Takes the cheapest method unless one is given.
ConvPlan plan_convolution(const ConvForward& op, Cpu on, std::optional<ConvMethod> method = {});
ConvPlan plan_convolution(const ConvBackward& op, Cpu on, std::optional<ConvMethod> method = {});

size_t scratch_bytes(const ConvPlan& plan, Cpu on);
void run(const ConvForward& op, const ConvPlan& plan, Cpu on);
void run(const ConvBackward& op, const ConvPlan& plan, Cpu on);

}  // namespace rankfold::cpu
