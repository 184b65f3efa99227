// The optimizer step, over flat buffers. `PlanStep` measures the gradient and decides what this
// batch does; `ApplyStep` then does all of it in one pass. Whatever differs between steps is read
// from device memory, so one graph serves them all.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/backend.h"
#include "core/dtype.h"

namespace rankfold {

/// The constants of the update rules. Each rule reads only some of them.
struct Hyperparameters {
  double beta0 = 0;
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
  double weight_decay = 0;
  int pnm_lag = 1;
  bool decoupled = false;
  bool nesterov = false;
  bool amsgrad = false;
};

/// What a step does around its update rule.
struct StepSettings {
  /// Gradients are scaled down to this joint norm. 0 leaves them alone.
  double clip_norm = 10;
  /// The share of a batch's statistic in the running one.
  double statistic_momentum = 0.03;
  /// At update t the average keeps average_decay * (1 - exp(-t / average_ramp)) of itself.
  double average_decay = 0.9999;
  double average_ramp = 2000;
  /// Whether weight decay also shrinks biases and batch norms' scales.
  bool decays_all = false;
};

/// What a schedule sets for one batch.
struct StepControls {
  /// For kernels and factors.
  float weight_rate = 0;
  float norm_scale_rate = 0;
  float bias_rate = 0;
  /// For the rules that have an option of this name; the betas are constant.
  float momentum = 0;
  /// If not, the gradients stay for the next batch to add to.
  bool updates = true;
};

struct OptimizerStatus {
  int updates = 0;
  /// Batches whose gradient or statistics were not finite.
  int skipped = 0;
  /// Those since the last update.
  int skipped_in_a_row = 0;
  /// Of the latest batch's accumulated gradient, before clipping.
  float gradient_norm = 0;
};

/// The flat buffers hold these groups of values, in this order.
enum class ValueGroup : uint8_t { kKernels, kFactors, kNormScales, kBiases, kStatistics };
inline constexpr int kValueGroups = 5;

/// What a rule may remember of each weight, by its usual symbol.
template <class T>
struct RuleState {
  T m{};
  /// The average that the previous update fed, where two take turns. Never written.
  T other_m{};
  T v{};
  T max_v{};
  T previous_g{};
};

namespace math {
struct StepPlan;
}

/// Fills `plan` and advances `status`.
struct PlanStep {
  const float* gradients = nullptr;
  /// The staged statistics after the trained values are only checked for being finite.
  int trained = 0;
  int size = 0;
  Hyperparameters hyperparameters;
  StepSettings settings;
  const StepControls* controls = nullptr;
  OptimizerStatus* status = nullptr;
  math::StepPlan* plan = nullptr;
  void* scratch = nullptr;
};

size_t scratch_bytes(const PlanStep& op, Cpu on);
size_t scratch_bytes(const PlanStep& op, Cuda on);
void run(const PlanStep& op, Cpu on);
void run(const PlanStep& op, Cuda on);

/// Master values and, optionally, their rounded copy.
struct FlatValues {
  float* exact = nullptr;
  BFloat16* rounded = nullptr;
};

/// Clips, decays, updates, averages, rounds, clears the gradients and commits the statistics, as
/// far as `plan` asks.
struct ApplyStep {
  /// A name from kernels/optimizer_table.h.
  std::string_view optimizer;
  const math::StepPlan* plan = nullptr;
  int group_ends[kValueGroups] = {};
  FlatValues live;
  FlatValues average;
  float* gradients = nullptr;
  /// Null for what the rule and its options do not keep.
  RuleState<float*> state;
  /// Optional: what weight decay shrinks the factors along, in place of the factors themselves.
  const float* decay_direction = nullptr;
  /// For a matrix rule: the direction that it found for the kernels and factors.
  const float* matrix_direction = nullptr;
};

void run(const ApplyStep& op, Cpu on);
void run(const ApplyStep& op, Cuda on);

}  // namespace rankfold
