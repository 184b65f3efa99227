// Turns the gradients of each batch into new weights, their moving average and running statistics.
#pragma once

#include <optional>
#include <span>

#include "layers/device_queue.h"
#include "layers/weights.h"
#include "optim/orthogonal_momentum.h"
#include "optim/settings.h"

namespace rankfold {

/// Zeros for what the optimizer keeps of each weight; the other tensors are undefined.
RuleState<Tensor> allocate_rule_state(const OptimizerSettings& settings, const Device& device,
                                      Shape shape);

class Optimizer {
 public:
  /// `live` and `average` are of the same module and device, and must outlive this.
  Optimizer(const Weights& live, const Weights& average, const OptimizerSettings& settings,
            int most_batches_per_epoch, StepSettings step = {});
  /// Recorded steps refer to this, which must outlive them.
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;

  /// Laid out like the weights. Backward passes add to it, and stage their statistics in it.
  const Tensor& gradients() const { return gradients_; }

  /// Gives the controls of the batches to come, one for each replay of a recorded step.
  void begin_epoch(std::span<const StepControls> controls) const;

  /// Records what follows every backward pass. If `decay_direction` is given, laid out like the
  /// weights, weight decay shrinks the factors along it; nothing else of it is read.
  ///
  /// A batch whose gradient or statistics are not finite only clears the gradients and is counted.
  void record_step(Tape& tape, const Tensor& decay_direction = {}) const;

  /// Waits for the device.
  OptimizerStatus status() const;

 private:
  Tensor record_plan(Tape& tape) const;

  const Weights* live_;
  const Weights* average_;
  OptimizerSettings settings_;
  StepSettings step_;
  DeviceQueue<StepControls> controls_;
  Tensor status_;
  Tensor gradients_;
  RuleState<Tensor> state_;
  std::optional<OrthogonalMomentum> matrix_rule_;
};

}  // namespace rankfold
