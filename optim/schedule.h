// The YOLOv8 recipe's rates, warm-up and gradient accumulation, batch by batch.
#pragma once

#include <vector>

#include "kernels/optimizer_step.h"

namespace rankfold {

enum class RateCurve : uint8_t { kLinear, kCosine };

struct Schedule {
  double lr0 = 0.01;
  /// The share of `lr0` that the rate falls towards. It changes once an epoch.
  double lrf = 0.01;
  RateCurve curve = RateCurve::kLinear;
  int epochs = 100;
  int batches_per_epoch = 1;
  int batch_size = 16;
  /// Gradients are summed over about this many samples.
  int nominal_batch_size = 64;
  /// Warm-up lasts at least 100 batches, unless this is 0.
  double warmup_epochs = 3;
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
