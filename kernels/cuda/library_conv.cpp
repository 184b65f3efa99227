// A library computes the bare products, on packed tensors. An operand that is pending or lies in a
// wider tensor passes through scratch, in the sweep that does its share of the fused work.
#include "kernels/cuda/library_conv.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "core/error.h"
#include "kernels/batch_norm.h"
#include "kernels/cuda/conv.h"
#include "kernels/cuda/cublas_plan.h"
#include "kernels/cuda/cudnn_plan.h"
#include "kernels/cuda/library_sweeps.h"
#include "kernels/elementwise.h"
#include "kernels/scratch.h"

namespace rankfold::cuda {
namespace {

/// Whether there is a plan for each product of `pass`, and each `is_good`.
template <class Predicate>
bool has_plans(const ConvProblem& problem, ConvPass pass, Cuda on, Predicate is_good) {
  const auto has = [&](ConvPass product) {
    const LibraryPlan* plan = cudnn::find_plan(problem, product, on);
    return plan != nullptr && is_good(*plan);
  };
  if (pass != ConvPass::kBothGradients) return has(pass);
  return has(ConvPass::kDataGradient) && has(ConvPass::kWeightGradient);
}

const LibraryPlan& plan_for(const ConvTask& task, Cuda on) {
  const LibraryPlan* plan = cublas::find_plan(task.problem, task.pass);
  if (plan == nullptr) plan = cudnn::find_plan(task.problem, task.pass, on);
  require(plan != nullptr, "conv: cuDNN has no suitable engine for {} to {} channels of {}",
          task.problem.input.c, task.problem.outputs, name_of(task.problem.dtype));
  return *plan;
}

/// Finds the tensors that the library is given.
class Stage {
 public:
  explicit Stage(void* scratch) : carver_(scratch) {}

  /// `view` itself if it `may_serve` and is laid out as the library needs; otherwise room for its
  /// like.
  View place(const View& view, bool may_serve = true) {
    const bool is_packed = view.stride == view.shape.c &&
                           reinterpret_cast<uintptr_t>(view.data) % LibraryPlan::kAlignment == 0;
    if (may_serve && is_packed) return view;
    return {carver_.take<std::byte>(view.shape.elements() * size_of(view.dtype)), view.shape,
            view.shape.c, view.dtype};
  }

  View place(const ActivationView& values) { return place(values.raw, values.pending.empty()); }

  /// The steps of an operation run in turn, so they share one.
  void* workspace(size_t bytes) { return carver_.take<std::byte>(static_cast<int64_t>(bytes)); }

  size_t bytes() const { return carver_.bytes(); }

 private:
  ScratchCarver carver_;
};

/// Brings `values` to the place that `Stage` found for them.
void bring(const ActivationView& values, const View& place, Cuda on) {
  if (place.data != values.raw.data) run(Materialise{.input = values, .output = place}, on);
}

class Forward {
 public:
  Forward(const ConvForward& op, Cuda on)
      : op_(op),
        on_(on),
        plan_(plan_for(task_of(op), on)),
        stage_(op.scratch),
        input_(stage_.place(op.input)),
        weight_(stage_.place(op.weight)),
        sums_(stage_.place(op.output, !op.epilogue.residual)),
        workspace_(stage_.workspace(std::max(
            plan_.workspace_bytes, scratch_bytes(MeasureBatch{.input = op.output}, on)))) {}

  size_t bytes() const { return stage_.bytes(); }

  void submit() const {
    bring(op_.input, input_, on_);
    bring({op_.weight}, weight_, on_);
    plan_.execute({input_.data, weight_.data, sums_.data, workspace_}, on_);
    const auto& [scale, shift, nonlinearity, residual] = op_.epilogue;
    if (op_.batch_norm) {
      run(MeasureBatch{sums_, op_.batch_norm, workspace_}, on_);
    }
    if (scale || shift || nonlinearity != Nonlinearity::kNone || residual ||
        sums_.data != op_.output.data) {
      apply_epilogue(sums_, op_.epilogue, op_.output, on_);
    }
  }

 private:
  const ConvForward& op_;
  Cuda on_;
  const LibraryPlan& plan_;
  Stage stage_;
  View input_;
  View weight_;
  /// Not the output if there is a residual, which may be the same memory.
  View sums_;
  void* workspace_;
};

class Backward {
 public:
  Backward(const ConvBackward& op, Cuda on) : op_(op), on_(on), stage_(op.scratch) {
    output_gradient_ = stage_.place(op.output_gradient.gradient, !op.output_gradient.raw);
    size_t workspace_bytes = 0;
    if (op.input_gradient) {
      data_plan_ = &plan_for(task_of(op, ConvPass::kDataGradient), on);
      weight_ = stage_.place(op.weight);
      input_gradient_ = stage_.place(op.input_gradient.gradient, !op.input_gradient.accumulates);
      workspace_bytes = std::max(data_plan_->workspace_bytes, scratch_bytes(delivery(), on));
    }
    if (op.weight_gradient != nullptr) {
      weight_plan_ = &plan_for(task_of(op, ConvPass::kWeightGradient), on);
      input_ = stage_.place(op.input);
      // Precompiled engines write the type that they read.
      weight_gradient_ = stage_.place(op.weight, false);
      workspace_bytes = std::max(workspace_bytes, weight_plan_->workspace_bytes);
    }
    workspace_ = stage_.workspace(workspace_bytes);
  }

  size_t bytes() const { return stage_.bytes(); }

  void submit() const {
    if (op_.output_gradient.raw) {
      run(PassRawGradient{.source = op_.output_gradient, .sink = {output_gradient_}}, on_);
    } else {
      bring({op_.output_gradient.gradient}, output_gradient_, on_);
    }
    if (data_plan_ != nullptr) submit_data_gradient();
    if (weight_plan_ != nullptr) submit_weight_gradient();
  }

 private:
  PassGradient delivery() const {
    return {input_gradient_, op_.input, op_.input_gradient, workspace_};
  }

  void submit_data_gradient() const {
    bring({op_.weight}, weight_, on_);
    data_plan_->execute({input_gradient_.data, weight_.data, output_gradient_.data, workspace_},
                        on_);
    const GradientSink& sink = op_.input_gradient;
    if (input_gradient_.data != sink.gradient.data || !sink.finishes.empty()) run(delivery(), on_);
  }

  void submit_weight_gradient() const {
    bring(op_.input, input_, on_);
    weight_plan_->execute({input_.data, weight_gradient_.data, output_gradient_.data, workspace_},
                          on_);
    add_to_floats(op_.weight_gradient, weight_gradient_, on_);
  }

  const ConvBackward& op_;
  Cuda on_;
  const LibraryPlan* data_plan_ = nullptr;
  const LibraryPlan* weight_plan_ = nullptr;
  Stage stage_;
  View input_;
  View weight_;
  View output_gradient_;
  View input_gradient_;
  View weight_gradient_;
  void* workspace_ = nullptr;
};

}  // namespace

bool is_wide(const ConvProblem& problem) {
  // Estimates. From this width on a 3x3 kernel does hundreds of multiply-adds for each byte of its
  // input and output, and this much work takes longer than the launches of the sweeps.
  constexpr int kLeastChannels = 256;
  constexpr int kLeastTaps = 9;
  constexpr double kLeastMultiplyAdds = 2e9;
  const auto& [geometry, input, outputs, dtype] = problem;
  const auto sums = static_cast<double>(geometry.output_shape(input, outputs).elements());
  return dtype == DType::kBFloat16 && std::min(input.c, outputs) >= kLeastChannels &&
         geometry.taps() >= kLeastTaps && sums * geometry.taps() * input.c >= kLeastMultiplyAdds;
}

bool cudnn_can_run(const ConvProblem& problem, ConvPass pass, Cuda on) {
  return has_plans(problem, pass, on, [](const LibraryPlan&) { return true; });
}

bool chooses_cudnn(const ConvProblem& problem, ConvPass pass, Cuda on) {
  const char* variable = std::getenv("RANKFOLD_CUDNN");
  const std::string_view wish = variable != nullptr ? variable : "";
  if (wish == "never") return false;
  if (wish == "always") {
    const std::string obstacle = cudnn::obstacle();
    require_input(obstacle.empty(), "RANKFOLD_CUDNN is 'always', but: {}", obstacle);
    return cudnn_can_run(problem, pass, on);
  }
  require_input(wish.empty(), "RANKFOLD_CUDNN is '{}'; use always or never, or unset it", wish);
  // Without tensor cores, an engine has no chance against the hand-written kernels.
  return is_wide(problem) && has_plans(problem, pass, on, [](const LibraryPlan& plan) {
           return plan.uses_tensor_cores;
         });
}

bool chooses_library(const ConvProblem& problem, ConvPass pass, Cuda on) {
  return cublas::find_plan(problem, ConvPass::kForward) != nullptr ||
         chooses_cudnn(problem, pass, on);
}

bool chooses_library(const ConvForward& op, Cuda on) {
  return chooses_library(task_of(op).problem, ConvPass::kForward, on);
}

bool chooses_library(const ConvBackward& op, Cuda on) {
  const auto chooses_for = [&](ConvPass pass) {
    return chooses_library(task_of(op, pass).problem, pass, on);
  };
  if (op.weight_gradient == nullptr)
    return op.input_gradient && chooses_for(ConvPass::kDataGradient);
  return chooses_for(op.input_gradient ? ConvPass::kBothGradients : ConvPass::kWeightGradient);
}

size_t scratch_bytes(const ByLibrary<ConvForward>& op, Cuda on) { return Forward(op, on).bytes(); }
size_t scratch_bytes(const ByLibrary<ConvBackward>& op, Cuda on) {
  return Backward(op, on).bytes();
}

void run(const ByLibrary<ConvForward>& op, Cuda on) { Forward(op, on).submit(); }
void run(const ByLibrary<ConvBackward>& op, Cuda on) { Backward(op, on).submit(); }

}  // namespace rankfold::cuda
