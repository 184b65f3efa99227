#include <fmt/core.h>

#include "cases.h"
#include "kernels/cuda/library_conv.h"

namespace rankfold::bench {
namespace {

enum class Mode { kInfer, kForward, kBackward, kInputGradient, kWeightGradient };

bool cudnn_can_run(const Device& device, const ConvProblem& problem, Mode mode) {
  using cuda::ConvPass;
  const ConvPass pass = mode == Mode::kBackward         ? ConvPass::kBothGradients
                        : mode == Mode::kInputGradient  ? ConvPass::kDataGradient
                        : mode == Mode::kWeightGradient ? ConvPass::kWeightGradient
                                                        : ConvPass::kForward;
  return device.visit([&]<class On>(On on) {
    if constexpr (std::is_same_v<On, Cuda>) return cuda::cudnn_can_run(problem, pass, on);
    return false;
  });
}

void record(Tape& tape, const Setting& setting, const ConvProblem& problem, Mode mode,
            bool by_cudnn) {
  if (by_cudnn && !cudnn_can_run(setting.device, problem, mode)) return;
  const auto launch = [&](const auto& describe) {
    if (!by_cudnn) return tape.launch("", describe);
    using Op = cuda::ByLibrary<std::invoke_result_t<decltype(describe), Binder&>>;
    tape.launch("", [=](Binder& bind) { return Op{describe(bind)}; });
  };
  const Shape in = problem.input;
  const Shape out = problem.geometry.output_shape(in, problem.outputs);
  const Shape kernel{out.c, problem.geometry.kernel.h, problem.geometry.kernel.w, in.c};
  const bool is_stem = in.c == 3;
  const Tensor input = setting.random(in, setting.dtype);
  const Tensor weight = setting.random(kernel, setting.dtype, Layout::kDense);
  const Tensor output = setting.random(out, setting.dtype);
  const Tensor columns = setting.random({.w = 16, .c = std::max(in.c, out.c)}, DType::kFloat32);
  const auto bind_input = [=](Binder& bind) {
    ActivationView view{.raw = bind.read(input)};
    if (is_stem || mode == Mode::kInfer) return view;
    view.norm = {bind.write<float>(columns), columns.view().stride};
    view.nonlinearity = Nonlinearity::kSilu;
    view.pending.push_back({0, in.c});
    return view;
  };
  const auto row = [=](int index) { return columns.view().pixel<float>(index); };

  if (mode == Mode::kInfer || mode == Mode::kForward) {
    launch([=](Binder& bind) {
      ConvForward op{problem.geometry, bind_input(bind), bind.read(weight), bind.write(output)};
      if (mode == Mode::kInfer) {
        op.epilogue = {row(0), row(1), Nonlinearity::kSilu};
      } else {
        op.batch_norm = {{row(4), columns.view().stride}, row(8), row(9), 1e-3F, row(10), row(11)};
      }
      return op;
    });
    return;
  }
  const Tensor dz = setting.random(out, setting.dtype);
  const Tensor input_gradient = setting.random(in, setting.dtype);
  const Tensor weight_gradient = setting.random(kernel, DType::kFloat32, Layout::kDense);
  launch([=](Binder& bind) {
    ConvBackward op{problem.geometry,
                    bind_input(bind),
                    bind.read(weight),
                    {bind.read(dz), bind.read(output), row(4), row(5), row(6)}};
    if (mode != Mode::kWeightGradient) {
      op.input_gradient.gradient = bind.write(input_gradient);
      op.input_gradient.finishes.push_back({{0, in.c}, row(8), row(9), row(10), row(11)});
    }
    if (mode != Mode::kInputGradient) op.weight_gradient = bind.write<float>(weight_gradient);
    return op;
  });
}

std::vector<Case> conv_cases(const Setting& setting) {
  std::vector<Case> cases;
  const Shape images{setting.batch, setting.imgsz, setting.imgsz, 3};
  for (const ConvUse& use : convolutions_of(*setting.net, images)) {
    ConvProblem problem = use.problem;
    problem.dtype = setting.dtype;
    const auto add = [&](const char* what, Mode mode, int passes = 1) {
      const std::string name =
          fmt::format("conv {} {}px {}>{} k{} s{}", what, problem.input.h, problem.input.c,
                      problem.outputs, problem.geometry.kernel.h, problem.geometry.stride.h);
      const auto same = std::ranges::find(cases, name, &Case::name);
      if (same != cases.end()) {
        ++same->count;
        return;
      }
      cases.push_back({name, 1, 2.0 * passes * static_cast<double>(use.multiply_adds),
                       [=](Tape& tape) { record(tape, setting, problem, mode, false); },
                       [=](Tape& tape) { record(tape, setting, problem, mode, true); }});
    };
    add("infer", Mode::kInfer);
    add("train fwd", Mode::kForward);
    if (problem.input == images) {
      add("train wgrad", Mode::kWeightGradient);
    } else if (setting.device.visit([&](auto on) { return fuses_gradients(problem, on); })) {
      add("train both", Mode::kBackward, 2);
    } else {
      add("train dgrad", Mode::kInputGradient);
      add("train wgrad", Mode::kWeightGradient);
    }
  }
  return cases;
}

const Registration kConv(conv_cases);

}  // namespace
}  // namespace rankfold::bench
