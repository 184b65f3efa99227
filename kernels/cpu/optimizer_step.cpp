// The optimizer step on the CPU. A task owns one run of consecutive values in every flat buffer.
// Memory bandwidth limits the speed: an update reads and writes 32 to 64 bytes for each weight.
#include "kernels/optimizer_step.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/flat_runs.h"
#include "kernels/math/optimizer_step.h"
#include "kernels/optimizer_table.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/optimizer_step.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

struct VectorPlace {
  using Value = Floats;
  int index = 0;
  int remaining = 0;

  Floats load(const float* buffer) const { return HWY_NAMESPACE::load(buffer + index, remaining); }

  template <class Element>
  void store(Floats value, Element* buffer) const {
    HWY_NAMESPACE::store(value, buffer + index, remaining);
  }
};

template <class Rule>
HWY_FLATTEN HWY_NOINLINE void apply_rule(const ApplyStep& shared_op, int begin, int end) {
  // Vector stores may alias anything but local copies.
  const ApplyStep op = shared_op;
  const math::StepPlan plan = *op.plan;
  for (int group = 0; group < kValueGroups; ++group) {
    const int group_end = std::clamp(op.group_ends[group], begin, end);
    for (int index = begin; index < group_end; index += kLanes) {
      math::StepAt(op, plan, VectorPlace{index, group_end - index})
          .template apply<Rule>(static_cast<ValueGroup>(group));
    }
    begin = group_end;
  }
}

HWY_FLATTEN float squared_norm_of_run(const PlanStep& op, int begin, int end) {
  const int trained_end = std::clamp(op.trained, begin, end);
  Floats sum(0.0F);
  for (int index = begin; index < trained_end; index += kLanes) {
    sum = math::add_to_squared_norm(sum, load(op.gradients + index, trained_end - index), true);
  }
  for (int index = trained_end; index < end; index += kLanes) {
    sum = math::add_to_squared_norm(sum, load(op.gradients + index, end - index), false);
  }
  return sum_of_lanes(sum);
}

void apply_to_run(const ApplyStep& op, int begin, int end) {
  with_optimizer(op.optimizer,
                 [&]<class Rule>(Rule, const OptimizerRow&) { apply_rule<Rule>(op, begin, end); });
}

}  // namespace
}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold {
namespace cpu {
namespace {

HWY_EXPORT(squared_norm_of_run);
HWY_EXPORT(apply_to_run);

double squared_norm(const PlanStep& op, Cpu on) {
  auto* sums = static_cast<float*>(op.scratch);
  for_each_run(on, op.size, [&](int run, int begin, int end) {
    sums[run] = HWY_DYNAMIC_DISPATCH(squared_norm_of_run)(op, begin, end);
  });
  return std::accumulate(sums, sums + ceil_div(op.size, kRunLength), 0.0);
}

void apply_step(const ApplyStep& op, Cpu on) {
  for_each_run(on, op.group_ends[kValueGroups - 1], [&](int /*run*/, int begin, int end) {
    HWY_DYNAMIC_DISPATCH(apply_to_run)(op, begin, end);
  });
}

}  // namespace
}  // namespace cpu

size_t scratch_bytes(const PlanStep& op, Cpu /*on*/) {
  return ceil_div(op.size, cpu::kRunLength) * sizeof(float);
}

void run(const PlanStep& op, Cpu on) { *op.plan = math::plan_step(op, cpu::squared_norm(op, on)); }

void run(const ApplyStep& op, Cpu on) { cpu::apply_step(op, on); }

}  // namespace rankfold
#endif
