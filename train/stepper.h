// The training step of any model: input, forward, loss, backward and update, as one replay.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "core/program.h"
#include "layers/pass.h"
#include "optim/optimizer.h"

namespace rankfold {

class Stepper {
 public:
  /// Records making a batch of that many samples and its loss. Returns the loss's terms, as floats.
  using RecordLoss = std::function<Tensor(Pass&, int samples)>;

  struct Options {
    DType precision = DType::kFloat32;
    OptimizerSettings optimizer;
    StepSettings step;
    int batches_per_epoch = 1;
    int loss_terms = 1;
    ChainMode chains = ChainMode::kCheapest;
  };

  /// `module` and `arena` must outlive this.
  Stepper(Module& module, Arena& arena, const Options& options, RecordLoss record_loss);
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;

  /// The moving average of the weights, which is what gets validated and saved.
  const Weights& average() const { return average_; }
  const Optimizer& optimizer() const { return optimizer_; }

  /// One step may follow for each of the controls. Waits for the device.
  void begin_epoch(std::span<const StepControls> controls) const;

  /// Returns without waiting for the device.
  void step(int samples) { program_for(samples).replay(); }
  Program& program_for(int samples);

  /// The terms of each step of this epoch that has got that far. Does not wait.
  std::span<const float> losses() const { return losses_.pushed(); }

 private:
  Arena* arena_;
  ChainMode chains_;
  RecordLoss record_loss_;
  Weights live_;
  Weights average_;
  Optimizer optimizer_;
  DeviceQueue<float> losses_;
  std::map<int, Program> programs_;
};

}  // namespace rankfold
