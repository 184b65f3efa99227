// An optimizer over bare parameters, whose gradients the test supplies.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "core/program.h"
#include "optim/optimizer.h"

namespace rankfold::test {

using Values = std::vector<float>;

inline OptimizerSettings settings_with(
    std::string_view name, std::initializer_list<std::pair<const char*, const char*>> options) {
  OptimizerSettings settings = optimizer_defaults(name);
  for (const auto& [key, value] : options) set_option(settings, key, value);
  return settings;
}

inline Parameter parameter(Role role, const Values& values) {
  return {.role = role, .shape = {.c = static_cast<int>(values.size())}, .values = values};
}

inline StepControls at_rate(float rate, float momentum = 0) { return {rate, rate, rate, momentum}; }

class BareModule : public Module {
 public:
  explicit BareModule(std::vector<Parameter> parameters) : parameters_(std::move(parameters)) {}

 private:
  std::vector<Parameter*> own_parameters() override {
    std::vector<Parameter*> own;
    own.reserve(parameters_.size());
    for (Parameter& each : parameters_) own.push_back(&each);
    return own;
  }

  std::vector<Parameter> parameters_;
};

struct RigSetup {
  std::vector<Parameter> parameters;
  OptimizerSettings settings = optimizer_defaults("sgd");
  StepSettings step{.clip_norm = 0};
  DType precision = DType::kFloat32;
  bool has_decay_direction = false;
};

/// Parameters are known by their place in `RigSetup::parameters`.
struct Rig {
  static constexpr int kMostBatches = 16;

  BareModule module;
  Weights live;
  Weights average;
  Tensor decay_direction;
  Optimizer optimizer;
  Arena arena;
  Program program;

  Rig(const Device& device, const RigSetup& setup)
      : module(setup.parameters),
        live(module, device, setup.precision),
        average(module, device, setup.precision),
        decay_direction(setup.has_decay_direction ? live.make_flat() : Tensor()),
        optimizer(live, average, setup.settings, kMostBatches, setup.step),
        arena(device),
        program(record(), arena) {}

  Tensor part(const Tensor& flat, size_t index) const {
    return live.part(flat, *live.parameters()[index]);
  }
  Values values(size_t index) const { return part(live.values(), index).download(); }
  Values averages(size_t index) const { return part(average.values(), index).download(); }
  Values gradients(size_t index) const { return part(optimizer.gradients(), index).download(); }

  /// Steps with the next controls of the epoch, and these gradients for the parameters.
  void step(const std::vector<Values>& all_gradients) {
    for (size_t index = 0; index < all_gradients.size(); ++index) {
      part(optimizer.gradients(), index).upload(all_gradients[index]);
    }
    program.replay();
  }

  void step(StepControls controls, const std::vector<Values>& all_gradients) {
    optimizer.begin_epoch({&controls, 1});
    step(all_gradients);
  }

 private:
  Tape record() const {
    Tape tape(live.device());
    optimizer.record_step(tape, decay_direction);
    return tape;
  }
};

}  // namespace rankfold::test
