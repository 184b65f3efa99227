// A run's rates, warm-up and gradient accumulation, batch by batch.
#pragma once

#include <vector>

#include "kernels/optimizer_step.h"

namespace rankfold {

enum class RateCurve : uint8_t {
  kConstant,
  kLinear,
  kCosine,
  /// Falls to a fifth after 30%, 60% and 80% of the run.
  kStep,
};

constexpr const char* name_of(RateCurve curve) {
  constexpr const char* kNames[] = {"constant", "linear", "cosine", "step"};
  return kNames[static_cast<int>(curve)];
}

/// The defaults are YOLOv8's.
struct Schedule {
  double lr0 = 0.01;
  /// The share of `lr0` that a line or cosine falls towards.
  double lrf = 0.01;
  RateCurve curve = RateCurve::kLinear;
  /// Whether the rate follows its curve from batch to batch, and not once an epoch.
  bool is_smooth = false;
  int epochs = 100;
  int batches_per_epoch = 1;
  int batch_size = 16;
  /// Gradients are summed over about this many samples.
  int nominal_batch_size = 64;
  double warmup_epochs = 3;
  /// Unless `warmup_epochs` is 0.
  int least_warmup_batches = 100;
  double warmup_momentum = 0.8;
  /// The biases' rate starts from this, and the others' from 0.
  double warmup_bias_lr = 0.1;
  double momentum = 0.937;
};

/// One for each batch of `epoch`, which counts from 0. Throws `InputError` for a setting that is
/// out of range.
std::vector<StepControls> controls_of_epoch(const Schedule& schedule, int epoch);

/// What the recipe multiplies weight decay by: the samples in an update over the nominal number.
double weight_decay_scale(const Schedule& schedule);

}  // namespace rankfold
