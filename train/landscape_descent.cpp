#include "train/landscape_descent.h"

#include <algorithm>
#include <cmath>

namespace rankfold::landscape {
namespace {

/// Below this the squared norm of a million slopes fits a float, so the optimizer skips no step.
constexpr float kSteepestSlope = 1e16F;

}  // namespace

Descent::Descent(const Device& device, const OptimizerSettings& settings, std::vector<float> start,
                 int steps, const std::function<double(int)>& rate_share)
    : position_(std::move(start)),
      coordinates_(position_),
      live_(coordinates_, device, DType::kFloat32),
      average_(coordinates_, device, DType::kFloat32),
      optimizer_(live_, average_, settings, steps, {.clip_norm = 0}),
      arena_(device),
      program_(record(), arena_) {
  std::vector<StepControls> controls(steps);
  for (int t = 1; t <= steps; ++t) {
    controls[t - 1] = {.weight_rate = static_cast<float>(settings.lr * rate_share(t)),
                       .momentum = static_cast<float>(settings.momentum)};
  }
  optimizer_.begin_epoch(controls);
}

Tape Descent::record() const {
  Tape tape(live_.device());
  optimizer_.record_step(tape);
  return tape;
}

bool Descent::step(std::span<const float> gradient) {
  const auto is_bounded = [](float slope) { return std::abs(slope) < kSteepestSlope; };
  if (!std::ranges::all_of(gradient, is_bounded)) return false;
  live_.part(optimizer_.gradients(), coordinates_.parameter).upload(gradient);
  program_.replay();
  position_ = live_.part(live_.values(), coordinates_.parameter).download();
  return true;
}

}  // namespace rankfold::landscape
