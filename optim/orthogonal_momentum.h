// MuSGD's matrix rule: a direction for each kernel and factor as a whole, which the element-wise
// step then follows. Another matrix rule would be another class with this `record`.
#pragma once

#include <array>

#include "core/tape.h"
#include "layers/weights.h"

namespace rankfold {

class OrthogonalMomentum {
 public:
  /// `weights` must have a kernel or a factor, and outlive this.
  explicit OrthogonalMomentum(const Weights& weights);

  /// Records advancing the momentum and orthogonalising it, on the batches that `plan` updates on.
  /// Returns the direction, laid out like the weights.
  Tensor record(Tape& tape, const Tensor& plan, const Tensor& gradients) const;

 private:
  /// A weight as a matrix with a row for each output.
  struct Block {
    const Parameter* weight = nullptr;
    int rows = 0;
    int columns = 0;
    /// Where its Gram matrix, which is over its shorter side, lies among the others.
    int gram_start = 0;

    int side() const { return std::min(rows, columns); }
  };

  void record_iteration(Tape& tape, int iteration, const Tensor& updates) const;

  const Weights* weights_;
  std::vector<Block> blocks_;
  int gram_elements_ = 0;
  Tensor gram_places_;
  Tensor momentum_;
  /// Iterations go from one to the other. Allocated, so that the gaps between weights stay zero.
  std::array<Tensor, 2> iterates_;
};

}  // namespace rankfold
