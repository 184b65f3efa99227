// Which tensors of an operation play the roles of kernels/cpu/conv_plan.h.
#pragma once

#include "kernels/cpu/conv_plan.h"

namespace rankfold::cpu {

class SweepOperands {
 public:
  explicit SweepOperands(const ConvForward& op) : forward_(&op) {}
  SweepOperands(const ConvBackward& op, Direction direction)
      : backward_(&op), is_forward_(direction == Direction::kForward) {}

  void load_source(const Window& window, const Tile& tile) const {
    load(is_forward_, window, tile);
  }
  void load_partner(const Window& window, const Tile& tile) const {
    load(!is_forward_, window, tile);
  }
  void store_target(const Window& window, const Tile& tile, SumRows sums) const;

  /// Appends an address in each cache line that a block will touch, and returns the new end. The
  /// windows have no steps.
  const void** list_lines(const Window& source, const Window& target, const void** lines) const;
  static int most_lines(const ConvPlan& plan);

 private:
  const ActivationView& input() const {
    return forward_ != nullptr ? forward_->input : backward_->input;
  }
  void load(bool is_input, const Window& window, const Tile& tile) const;

  const ConvForward* forward_ = nullptr;
  const ConvBackward* backward_ = nullptr;
  bool is_forward_ = true;
};

}  // namespace rankfold::cpu
