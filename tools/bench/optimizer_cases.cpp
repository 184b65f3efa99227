#include <fmt/core.h>

#include "cases.h"
#include "kernels/math/optimizer_step.h"
#include "optim/optimizer.h"

namespace rankfold::bench {
namespace {

constexpr StepControls kControls{1e-3F, 1e-3F, 1e-3F, 0.9F};

template <class T>
Tensor on_device(const Device& device, const T& value) {
  Tensor tensor = Tensor::allocate_array<T>(device, 1);
  tensor.upload_array<T>({&value, 1});
  return tensor;
}

/// Binds twice, so that the traffic in both directions is counted.
float* read_and_write(Binder& bind, const Tensor& tensor) {
  bind.read(tensor);
  return bind.write<float>(tensor);
}

void record_norm(Tape& tape, const Setting& setting) {
  const Weights layout(*setting.net, Device::cpu(), DType::kFloat32);
  const int trained = layout.end_of(Role::kBias);
  const Shape flat = layout.values().shape();
  const Tensor gradients = setting.random(flat, DType::kFloat32);
  const Tensor controls = on_device(setting.device, kControls);
  const Tensor status = on_device(setting.device, OptimizerStatus{});
  const Tensor plan = on_device(setting.device, math::StepPlan{});
  tape.launch("", [=](Binder& bind) {
    return PlanStep{.gradients = bind.read<float>(gradients),
                    .trained = trained,
                    .size = flat.c,
                    .controls = bind.read<StepControls>(controls),
                    .status = bind.write<OptimizerStatus>(status),
                    .plan = bind.write<math::StepPlan>(plan)};
  });
}

void record_update(Tape& tape, const Setting& setting, const char* optimizer) {
  const Weights layout(*setting.net, Device::cpu(), DType::kFloat32);
  const Shape flat = layout.values().shape();
  const int trained = layout.end_of(Role::kBias);
  const OptimizerSettings options = optimizer_defaults(optimizer);
  OptimizerStatus status;
  const Tensor plan = on_device(
      setting.device,
      math::plan_step({.hyperparameters = options, .controls = &kControls, .status = &status}, 1));
  const RuleState<Tensor> state = allocate_rule_state(options, setting.device, flat);
  const auto make_values = [&] {
    return std::pair{
        setting.random(flat, DType::kFloat32),
        setting.dtype == DType::kFloat32 ? Tensor() : setting.random(flat, setting.dtype)};
  };
  tape.launch("", [=, live = make_values(), average = make_values(),
                   gradients = setting.random(flat, DType::kFloat32)](Binder& bind) {
    return ApplyStep{
        .optimizer = optimizer,
        .plan = bind.read<math::StepPlan>(plan),
        .group_ends = {trained, trained, trained, trained, flat.c},
        .live = {read_and_write(bind, live.first), bind.write<BFloat16>(live.second)},
        .average = {read_and_write(bind, average.first), bind.write<BFloat16>(average.second)},
        .gradients = read_and_write(bind, gradients),
        .state = {.m = read_and_write(bind, state.m),
                  .other_m = bind.write<float>(state.other_m),
                  .v = read_and_write(bind, state.v),
                  .max_v = read_and_write(bind, state.max_v),
                  .previous_g = read_and_write(bind, state.previous_g)}};
  });
}

std::vector<Case> optimizer_cases(const Setting& setting) {
  std::vector<Case> cases{
      {.name = "optimizer norm", .record = [=](Tape& tape) { record_norm(tape, setting); }}};
  for (const char* optimizer : {"sgd", "adamw", "diffpnm"}) {
    cases.push_back({.name = fmt::format("optimizer update {}", optimizer),
                     .count = optimizer == std::string_view("adamw") ? 1 : 0,
                     .record = [=](Tape& tape) { record_update(tape, setting, optimizer); }});
  }
  return cases;
}

const Registration kOptimizer(optimizer_cases);

}  // namespace
}  // namespace rankfold::bench
