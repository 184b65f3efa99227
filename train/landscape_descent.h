// An optimizer's fused step over bare coordinates, whose gradient the host supplies.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/program.h"
#include "optim/optimizer.h"

namespace rankfold::landscape {

class Descent {
 public:
  /// `rate_share(t)` scales `settings.lr` at step t, from 1 to `steps`. Nothing is clipped.
  Descent(const Device& device, const OptimizerSettings& settings, std::vector<float> start,
          int steps, const std::function<double(int)>& rate_share);

  const std::vector<float>& position() const { return position_; }

  /// False, with no step taken, if the gradient shows that the run has diverged.
  bool step(std::span<const float> gradient);

 private:
  /// One kernel with a single row, so that weight decay applies to it.
  class Coordinates : public Module {
   public:
    explicit Coordinates(const std::vector<float>& values)
        : parameter{.shape = {.c = static_cast<int>(values.size())}, .values = values} {}

    Parameter parameter;

   private:
    std::vector<Parameter*> own_parameters() override { return {&parameter}; }
  };

  Tape record() const;

  std::vector<float> position_;
  Coordinates coordinates_;
  Weights live_;
  Weights average_;
  Optimizer optimizer_;
  Arena arena_;
  Program program_;
};

}  // namespace rankfold::landscape
