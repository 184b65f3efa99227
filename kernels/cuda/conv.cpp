// The CUDA side of kernels/conv.h: hands an operation to a library, or plans and launches kernels.
#include "kernels/cuda/conv.h"

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "kernels/cuda/conv_launch.h"
#include "kernels/cuda/library_conv.h"

namespace rankfold {
namespace cuda {
namespace {

bool is_regular(const View& view) {
  return !view || (view.is_aligned(16) && view.shape.c % kOctet == 0);
}

bool is_regular(ChannelRange range) { return range.begin % kOctet == 0 && range.end % kOctet == 0; }

/// `rest_is_regular` speaks for the operands other than the input and the weights.
template <class Op>
Regularity regularity_of(const Op& op, bool rest_is_regular, bool allows_stem) {
  const View& raw = op.input.raw;
  if (!rest_is_regular || raw.dtype != DType::kBFloat16) return Regularity::kRagged;
  if (allows_stem && raw.stride == 4 && raw.shape.w % 2 == 0 && op.geometry.stride.w == 2 &&
      reinterpret_cast<uintptr_t>(raw.data) % 16 == 0 && op.input.pending.empty()) {
    return Regularity::kStem;
  }
  const bool regular =
      is_regular(raw) && reinterpret_cast<uintptr_t>(op.weight.data) % 16 == 0 &&
      std::ranges::all_of(op.input.pending, [](ChannelRange range) { return is_regular(range); });
  return regular ? Regularity::kRegular : Regularity::kRagged;
}

/// With the input as the kernels of `plan` read it.
template <class Op>
Op as_staged(Op op, const ConvPlan& plan) {
  if (plan.layout.is_stem) {
    op.input.raw.shape.w /= 2;
    op.input.raw.shape.c = op.input.raw.stride = kOctet;
  }
  return op;
}

ConvPlan plan_of(const ConvTask& task, const std::optional<ConvTiling>& tiling) {
  const auto& [geometry, input, outputs, dtype] = task.problem;
  const int64_t pixels = std::max(input.pixels(), geometry.output_shape(input, outputs).pixels());
  require(pixels < std::numeric_limits<int>::max() / 2, "conv: {} pixels are too many", pixels);
  require(tiling.has_value(), "conv: {} to {} channels do not fit in this GPU's shared memory",
          input.c, outputs);
  return make_plan(task, tiling.value_or(ConvTiling{}));
}

ConvPlan plan_of(const ConvTask& task, Cuda on) { return plan_of(task, best_tiling(task, on)); }

/// One kernel if both gradients are wanted and one can do both; otherwise one for each.
std::vector<ConvPlan> plans_of(const ConvBackward& op, Cuda on) {
  if (op.input_gradient && op.weight_gradient != nullptr) {
    const ConvTask task = task_of(op, ConvPass::kBothGradients);
    if (const auto tiling = best_tiling(task, on)) return {plan_of(task, tiling)};
  }
  std::vector<ConvPlan> plans;
  if (op.input_gradient) plans.push_back(plan_of(task_of(op, ConvPass::kDataGradient), on));
  if (op.weight_gradient != nullptr) {
    plans.push_back(plan_of(task_of(op, ConvPass::kWeightGradient), on));
  }
  return plans;
}

PartialSums channel_sums_of(const ConvForward& op, const ConvPlan& plan) {
  if (!op.batch_norm) return {};
  return {static_cast<float*>(op.scratch), plan.workers, op.output.shape.c};
}

PartialSums channel_sums_of(const ConvBackward& op, const ConvPlan& plan) {
  if (plan.kernel.pass == ConvPass::kWeightGradient || op.input_gradient.finishes.empty())
    return {};
  return {static_cast<float*>(op.scratch), plan.workers, op.input.raw.shape.c};
}

}  // namespace

ConvTask task_of(const ConvForward& op) {
  return {.problem = {op.geometry, op.input.raw.shape, op.output.shape.c, op.output.dtype},
          .regularity =
              regularity_of(op, is_regular(op.output) && is_regular(op.epilogue.residual), true),
          .input_is_pending = !op.input.pending.empty(),
          .epilogue_reads = op.epilogue.residual ? 1 : 0};
}

ConvTask task_of(const ConvBackward& op, ConvPass pass) {
  const View& gradient = op.output_gradient.gradient;
  const GradientSink& sink = op.input_gradient;
  const bool rest_is_regular =
      is_regular(gradient) && is_regular(op.output_gradient.raw) && is_regular(sink.gradient) &&
      std::ranges::all_of(sink.finishes,
                          [](const Finish& finish) { return is_regular(finish.channels); });
  return {.problem = {op.geometry, op.input.raw.shape, gradient.shape.c, gradient.dtype},
          .pass = pass,
          .regularity = regularity_of(op, rest_is_regular, pass == ConvPass::kWeightGradient),
          .input_is_pending = !op.input.pending.empty(),
          .gradient_has_raw = static_cast<bool>(op.output_gradient.raw),
          .epilogue_reads = (sink.accumulates ? 1 : 0) + (sink.finishes.empty() ? 0 : 1)};
}

size_t scratch_bytes(const ConvForward& op, const ConvPlan& plan) {
  return channel_sums_of(op, plan).bytes();
}

size_t scratch_bytes(const ConvBackward& op, const ConvPlan& plan) {
  return channel_sums_of(op, plan).bytes() + plan.partial_weight_bytes();
}

void run(const ConvForward& op, const ConvPlan& plan, Cuda on) {
  const PartialSums sums = channel_sums_of(op, plan);
  launch_forward(plan, as_staged(op, plan), {.channels = sums}, on);
  if (op.batch_norm) run(ConcludeStatistics{sums, op.output.shape.pixels(), op.batch_norm}, on);
}

void run(const ConvBackward& op, const ConvPlan& plan, Cuda on) {
  const PartialSums sums = channel_sums_of(op, plan);
  const ConvPartials partials{sums, static_cast<float*>(op.scratch) + sums.bytes() / sizeof(float)};
  const ConvPass pass = plan.kernel.pass;
  if (pass == ConvPass::kDataGradient) launch_data_gradient(plan, op, partials, on);
  if (pass == ConvPass::kBothGradients) launch_both_gradients(plan, op, partials, on);
  if (pass == ConvPass::kWeightGradient) {
    launch_weight_gradient(plan, as_staged(op, plan), partials, on);
  }
  if (sums.parts > 0) run(ConcludeGradient{sums, op.input_gradient, op.input.norm}, on);
  if (pass != ConvPass::kDataGradient) {
    launch_weight_sum(plan, partials.weights, op.weight_gradient, on);
  }
}

}  // namespace cuda

bool fuses_gradients(const ConvProblem& problem, Cuda on) {
  using cuda::ConvPass;
  // A library's two products share one sweep for the gradient of the raw output.
  if (chooses_library(problem, ConvPass::kBothGradients, on)) return true;
  const bool regular = problem.dtype == DType::kBFloat16 && problem.input.c % cuda::kOctet == 0 &&
                       problem.outputs % cuda::kOctet == 0;
  const auto cycles = [&](ConvPass pass) {
    // The usual layer, with a batch norm on either side.
    const cuda::ConvTask task{
        .problem = problem,
        .pass = pass,
        .regularity = regular ? cuda::Regularity::kRegular : cuda::Regularity::kRagged,
        .input_is_pending = true,
        .gradient_has_raw = true,
        .epilogue_reads = 1};
    const std::optional<cuda::ConvTiling> tiling = best_tiling(task, on);
    return tiling ? estimated_cycles(task, *tiling, on) : std::numeric_limits<double>::infinity();
  };
  return cycles(ConvPass::kBothGradients) <
         cycles(ConvPass::kDataGradient) + cycles(ConvPass::kWeightGradient);
}

size_t scratch_bytes(const ConvForward& op, Cuda on) {
  if (cuda::chooses_library(op, on)) return scratch_bytes(cuda::ByLibrary<ConvForward>{op}, on);
  return scratch_bytes(op, cuda::plan_of(cuda::task_of(op), on));
}

size_t scratch_bytes(const ConvBackward& op, Cuda on) {
  if (cuda::chooses_library(op, on)) return scratch_bytes(cuda::ByLibrary<ConvBackward>{op}, on);
  size_t bytes = 0;
  for (const cuda::ConvPlan& plan : cuda::plans_of(op, on)) {
    bytes = std::max(bytes, scratch_bytes(op, plan));
  }
  return bytes;
}

void run(const ConvForward& op, Cuda on) {
  if (cuda::chooses_library(op, on)) return run(cuda::ByLibrary<ConvForward>{op}, on);
  run(op, cuda::plan_of(cuda::task_of(op), on), on);
}

void run(const ConvBackward& op, Cuda on) {
  if (cuda::chooses_library(op, on)) return run(cuda::ByLibrary<ConvBackward>{op}, on);
  for (const cuda::ConvPlan& plan : cuda::plans_of(op, on)) run(op, plan, on);
}

}  // namespace rankfold
