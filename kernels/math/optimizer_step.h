// The optimizer step around its update rule: what a batch does, and how that changes each value.
#pragma once

#include <cfloat>

#include "kernels/math/update_rules.h"

namespace rankfold::math {

enum class StepAction : uint8_t { kSkip, kAccumulate, kUpdate };

/// With d the direction of weight decay: g += l2_decay * d, and w -= decoupled_decay * d.
struct GroupRates {
  float rate = 0;
  float l2_decay = 0;
  float decoupled_decay = 0;
};

struct StepPlan {
  StepAction action = StepAction::kSkip;
  /// Whether `m` and `other_m` have exchanged buffers for this update.
  bool swaps_momenta = false;
  float clip_factor = 1;
  float statistic_momentum = 0;
  /// The share of the live values in the new average.
  float average_share = 0;
  GroupRates groups[kValueGroups - 1];
  Coefficients coefficients;
};

/// Adds a value of the gradient buffer to the squared norm. A staged statistic adds nothing, unless
/// it is not finite.
template <class T>
RANKFOLD_INLINE T add_to_squared_norm(T sum, T value, bool is_trained) {
  return mul_add(value, is_trained ? value : T(0.0F), sum);
}

RANKFOLD_INLINE Coefficients coefficients_at(const Hyperparameters& hyper, float momentum,
                                             double t) {
  const double mixing_norm =
      sqrt((1 + hyper.beta0) * (1 + hyper.beta0) + hyper.beta0 * hyper.beta0);
  return {.momentum = momentum,
          .beta1 = Smoothing(hyper.beta1),
          .beta1_squared = Smoothing(hyper.beta1 * hyper.beta1),
          .beta2 = Smoothing(hyper.beta2),
          .unbias_m = static_cast<float>(1 / (1 - std::pow(hyper.beta1, t))),
          .unbias_v = static_cast<float>(1 / (1 - std::pow(hyper.beta2, t))),
          .eps = static_cast<float>(hyper.eps),
          .positive = static_cast<float>((1 + hyper.beta0) / mixing_norm),
          .negative = static_cast<float>(hyper.beta0 / mixing_norm),
          .momenta_take_turns = hyper.pnm_lag == 2,
          .nesterov = hyper.nesterov,
          .amsgrad = hyper.amsgrad};
}

RANKFOLD_INLINE GroupRates decayed_rates(const Hyperparameters& hyper, float rate) {
  if (!hyper.decoupled) return {.rate = rate, .l2_decay = static_cast<float>(hyper.weight_decay)};
  return {.rate = rate, .decoupled_decay = static_cast<float>(rate * hyper.weight_decay)};
}

/// Also advances `op.status`.
RANKFOLD_INLINE StepPlan plan_step(const PlanStep& op, double squared_norm) {
  OptimizerStatus& status = *op.status;
  const StepControls controls = *op.controls;
  const StepSettings& settings = op.settings;
  const double norm = sqrt(squared_norm);
  status.gradient_norm = static_cast<float>(norm);
  if (!(squared_norm <= FLT_MAX)) {
    ++status.skipped;
    ++status.skipped_in_a_row;
    return {.action = StepAction::kSkip};
  }
  const auto statistic_momentum = static_cast<float>(settings.statistic_momentum);
  if (!controls.updates) {
    return {.action = StepAction::kAccumulate, .statistic_momentum = statistic_momentum};
  }

  status.skipped_in_a_row = 0;
  const int t = ++status.updates;
  const double clip_factor =
      settings.clip_norm > 0 ? minimum(1.0, settings.clip_norm / (norm + 1e-6)) : 1.0;
  const double average_decay = settings.average_decay * (1 - exp(-t / settings.average_ramp));
  const GroupRates weights = decayed_rates(op.hyperparameters, controls.weight_rate);
  const auto others = [&](float rate) {
    return settings.decays_all ? decayed_rates(op.hyperparameters, rate) : GroupRates{rate};
  };
  return {
      .action = StepAction::kUpdate,
      .swaps_momenta = op.hyperparameters.pnm_lag == 2 && t % 2 == 0,
      .clip_factor = static_cast<float>(clip_factor),
      .statistic_momentum = statistic_momentum,
      .average_share = static_cast<float>(1 - average_decay),
      .groups = {weights, weights, others(controls.norm_scale_rate), others(controls.bias_rate)},
      .coefficients = coefficients_at(op.hyperparameters, controls.momentum, t)};
}

/// The values at one place in all flat buffers. `Place` has a type `Value`, and the members
/// `load(buffer)` and `store(value, buffer)`.
///
/// Each function loads all that it needs before it stores, so that a GPU overlaps the loads.
template <class Place>
class StepAt {
 public:
  RANKFOLD_INLINE StepAt(const ApplyStep& op, const StepPlan& plan, Place place)
      : op_(op), plan_(plan), place_(place) {}

  template <class Rule>
  RANKFOLD_INLINE void apply(ValueGroup group) const {
    if (group == ValueGroup::kStatistics) {
      if (plan_.action != StepAction::kSkip) commit_statistic();
    } else if (plan_.action != StepAction::kAccumulate) {
      if (plan_.action == StepAction::kUpdate) update<Rule>(group);
      place_.store(T(0.0F), op_.gradients);
    }
  }

 private:
  using T = typename Place::Value;

  template <class Rule>
  RANKFOLD_INLINE void update(ValueGroup group) const {
    const GroupRates& rates = plan_.groups[static_cast<int>(group)];
    const RuleState<float*>& state = op_.state;
    float* const m = plan_.swaps_momenta ? state.other_m : state.m;
    Update<T> u{.k = plan_.coefficients,
                .rate = T(rates.rate),
                .g = place_.load(op_.gradients) * T(plan_.clip_factor),
                .state = {.m = load_if(m),
                          .other_m = load_if(plan_.swaps_momenta ? state.m : state.other_m),
                          .v = load_if(state.v),
                          .max_v = load_if(state.max_v),
                          .previous_g = load_if(state.previous_g)}};
    const T average = place_.load(op_.average.exact);
    T w = place_.load(op_.live.exact);

    if (group <= ValueGroup::kFactors && op_.matrix_direction) {
      w = mul_add(-u.rate, place_.load(op_.matrix_direction), w);
    }
    const bool is_directed = group == ValueGroup::kFactors && op_.decay_direction;
    const T decay_direction = is_directed ? place_.load(op_.decay_direction) : w;
    u.g = mul_add(T(rates.l2_decay), decay_direction, u.g);
    w = w - mul_add(T(rates.decoupled_decay), decay_direction, Rule::descent(u));

    store_if(u.state.m, m);
    store_if(u.state.v, state.v);
    store_if(u.state.max_v, state.max_v);
    store_if(u.state.previous_g, state.previous_g);
    store(w, op_.live);
    store(towards(average, w, plan_.average_share), op_.average);
  }

  RANKFOLD_INLINE void commit_statistic() const {
    const T average = place_.load(op_.average.exact);
    const T running =
        towards(place_.load(op_.live.exact), place_.load(op_.gradients), plan_.statistic_momentum);
    store(running, op_.live);
    if (plan_.action == StepAction::kUpdate) {
      store(towards(average, running, plan_.average_share), op_.average);
    }
  }

  /// Leaves a value that has arrived exactly where it is.
  RANKFOLD_INLINE static T towards(T value, T target, float share) {
    return mul_add(T(share), target - value, value);
  }

  RANKFOLD_INLINE T load_if(const float* buffer) const {
    return buffer ? place_.load(buffer) : T(0.0F);
  }

  template <class Element>
  RANKFOLD_INLINE void store_if(T value, Element* buffer) const {
    if (buffer) place_.store(value, buffer);
  }

  RANKFOLD_INLINE void store(T value, const FlatValues& to) const {
    place_.store(value, to.exact);
    store_if(value, to.rounded);
  }

  const ApplyStep& op_;
  const StepPlan& plan_;
  Place place_;
};

}  // namespace rankfold::math
