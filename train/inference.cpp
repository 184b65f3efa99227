#include "train/inference.h"

namespace rankfold {

Inference::Inference(const Weights& weights, Arena& arena, Record record, ChainMode chains)
    : weights_(&weights), arena_(&arena), record_(std::move(record)), chains_(chains) {}

void Inference::refresh() {
  for (auto& [shape, programs] : programs_) programs.is_prepared = false;
}

Program& Inference::program_for(Shape shape) {
  const std::array key{shape.n, shape.h, shape.w, shape.c};
  if (!programs_.contains(key)) {
    Tape tape(arena_->device());
    Tape preparation(arena_->device());
    Pass pass = Pass::inference(tape, preparation, *weights_, chains_);
    record_(pass, shape);
    programs_.emplace(key, Programs{{preparation, *arena_}, {tape, *arena_}});
  }
  Programs& programs = programs_.at(key);
  if (!programs.is_prepared) programs.preparation.replay();
  programs.is_prepared = true;
  return programs.main;
}

}  // namespace rankfold
