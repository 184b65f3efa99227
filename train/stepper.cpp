#include "train/stepper.h"

#include "layers/dense_kernels.h"

namespace rankfold {

Stepper::Stepper(Module& module, Arena& arena, const Options& options, RecordLoss record_loss)
    : arena_(&arena),
      chains_(options.chains),
      record_loss_(std::move(record_loss)),
      live_(module, arena.device(), options.precision),
      average_(module, arena.device(), options.precision),
      optimizer_(live_, average_, options.optimizer, options.batches_per_epoch, options.step),
      losses_(arena.device(), options.batches_per_epoch * options.loss_terms, Placement::kHost) {}

void Stepper::begin_epoch(std::span<const StepControls> controls) const {
  optimizer_.begin_epoch(controls);
  losses_.reset();
}

Program& Stepper::program_for(int samples) {
  if (const auto found = programs_.find(samples); found != programs_.end()) return found->second;

  Tape tape(arena_->device());
  // First, so that on a GPU it runs beside the forward pass.
  const Tensor decay_direction = frobenius_decay_direction(tape, live_);
  Pass pass = Pass::training(tape, live_, optimizer_.gradients(), chains_);
  losses_.push(tape, "log loss", record_loss_(pass, samples));
  tape.backward();
  optimizer_.record_step(tape, decay_direction);
  return programs_.try_emplace(samples, tape, *arena_).first->second;
}

}  // namespace rankfold
