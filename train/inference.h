// Inference on inputs of changing shape, with one plan for each shape over the same arena.
#pragma once

#include <array>
#include <functional>
#include <map>

#include "core/program.h"
#include "layers/pass.h"

namespace rankfold {

class Inference {
 public:
  /// Records making an input of that shape, the model, and storing its results.
  using Record = std::function<void(Pass&, Shape)>;

  /// `weights` and `arena` must outlive this.
  Inference(const Weights& weights, Arena& arena, Record record,
            ChainMode chains = ChainMode::kCheapest);

  /// Call this whenever the weights have changed.
  void refresh();

  /// Returns without waiting for the device.
  void run(Shape shape) { program_for(shape).replay(); }
  Program& program_for(Shape shape);

 private:
  struct Programs {
    Program preparation;
    Program main;
    bool is_prepared = false;
  };

  const Weights* weights_;
  Arena* arena_;
  Record record_;
  ChainMode chains_;
  std::map<std::array<int, 4>, Programs> programs_;
};

}  // namespace rankfold
