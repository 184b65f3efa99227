#include "optim/optimizer.h"

#include "core/error.h"
#include "kernels/math/optimizer_step.h"
#include "kernels/optimizer_table.h"

namespace rankfold {
namespace {

static_assert(kValueGroups == kRoles, "the step's groups are the roles, in the same order");

FlatValues write_values(Binder& bind, const Weights& weights) {
  const bool has_copy = weights.precision() != DType::kFloat32;
  return {.exact = bind.write<float>(weights.values()),
          .rounded = has_copy ? bind.write<BFloat16>(weights.rounded()) : nullptr};
}

}  // namespace

RuleState<Tensor> allocate_rule_state(const OptimizerSettings& settings, const Device& device,
                                      Shape shape) {
  RuleState<bool> keeps;
  with_optimizer(settings.name, [&](auto rule, const OptimizerRow&) { keeps = rule.kKeeps; });
  const auto flat_if = [&](bool kept) {
    return kept ? Tensor::allocate(device, shape, DType::kFloat32) : Tensor();
  };
  return {.m = flat_if(keeps.m),
          .other_m = flat_if(settings.pnm_lag == 2),
          .v = flat_if(keeps.v),
          .max_v = flat_if(settings.amsgrad),
          .previous_g = flat_if(keeps.previous_g)};
}

Optimizer::Optimizer(const Weights& live, const Weights& average, const OptimizerSettings& settings,
                     int most_batches_per_epoch, StepSettings step)
    : live_(&live),
      average_(&average),
      settings_(checked(settings)),
      step_(checked(step)),
      controls_(live.device(), most_batches_per_epoch),
      status_(Tensor::allocate_array<OptimizerStatus>(live.device(), 1)),
      gradients_(live.make_flat()),
      state_(allocate_rule_state(settings_, live.device(), gradients_.shape())) {
  require(live.parameters() == average.parameters(),
          "optimizer: the live weights and their average are of different modules");
  with_optimizer(settings_.name, [&](auto /*rule*/, const OptimizerRow& row) {
    if (row.orthogonalises && live.end_of(Role::kFactor) > 0) matrix_rule_.emplace(live);
  });
}

void Optimizer::begin_epoch(std::span<const StepControls> controls) const {
  controls_.reset(controls);
}

Tensor Optimizer::record_plan(Tape& tape) const {
  const Tensor controls = controls_.pop(tape, "optimizer.controls");
  Tensor plan = Tensor::planned_array<math::StepPlan>(1);
  tape.launch("optimizer.plan", [=, this](Binder& bind) {
    return PlanStep{.gradients = bind.read<float>(gradients_),
                    .trained = live_->end_of(Role::kBias),
                    .size = live_->end_of(Role::kStatistic),
                    .hyperparameters = settings_,
                    .settings = step_,
                    .controls = bind.read<StepControls>(controls),
                    .status = bind.write<OptimizerStatus>(status_),
                    .plan = bind.write<math::StepPlan>(plan)};
  });
  return plan;
}

void Optimizer::record_step(Tape& tape, const Tensor& decay_direction) const {
  require(!decay_direction || (decay_direction.shape() == gradients_.shape() &&
                               decay_direction.dtype() == DType::kFloat32),
          "optimizer: the decay direction is not laid out like the weights");
  const Tensor plan = record_plan(tape);
  const Tensor matrix_direction =
      matrix_rule_ ? matrix_rule_->record(tape, plan, gradients_) : Tensor();
  tape.launch("optimizer.step", [=, this](Binder& bind) {
    ApplyStep op{.optimizer = settings_.name,
                 .plan = bind.read<math::StepPlan>(plan),
                 .live = write_values(bind, *live_),
                 .average = write_values(bind, *average_),
                 .gradients = bind.write<float>(gradients_),
                 .state = {.m = bind.write<float>(state_.m),
                           .other_m = bind.write<float>(state_.other_m),
                           .v = bind.write<float>(state_.v),
                           .max_v = bind.write<float>(state_.max_v),
                           .previous_g = bind.write<float>(state_.previous_g)},
                 .decay_direction = bind.read<float>(decay_direction),
                 .matrix_direction = bind.read<float>(matrix_direction)};
    for (int role = 0; role < kRoles; ++role) {
      op.group_ends[role] = live_->end_of(static_cast<Role>(role));
    }
    return op;
  });
}

OptimizerStatus Optimizer::status() const {
  return status_.download_array<OptimizerStatus>(1).front();
}

}  // namespace rankfold
