#include <fmt/core.h>

#include "cases.h"
#include "kernels/conv.h"

namespace rankfold::bench {
namespace {

struct Layer {
  int side, inputs, outputs, kernel, stride, count;
};

// YOLOv8n at 640 px with 10 classes.
constexpr Layer kLayers[] = {
    {640, 3, 16, 3, 2, 1},   {320, 16, 32, 3, 2, 1},  {160, 32, 32, 1, 1, 1},
    {160, 16, 16, 3, 1, 2},  {160, 48, 32, 1, 1, 1},  {160, 32, 64, 3, 2, 1},
    {80, 64, 64, 1, 1, 2},   {80, 32, 32, 3, 1, 6},   {80, 128, 64, 1, 1, 1},
    {80, 192, 64, 1, 1, 1},  {80, 96, 64, 1, 1, 1},   {80, 64, 64, 3, 1, 4},
    {80, 64, 10, 1, 1, 1},   {80, 64, 128, 3, 2, 1},  {80, 64, 64, 3, 2, 1},
    {40, 128, 128, 1, 1, 1}, {40, 64, 64, 3, 1, 10},  {40, 256, 128, 1, 1, 1},
    {40, 384, 128, 1, 1, 1}, {40, 192, 128, 1, 1, 3}, {40, 128, 64, 3, 1, 2},
    {40, 64, 64, 1, 1, 1},   {40, 64, 10, 1, 1, 1},   {40, 128, 256, 3, 2, 1},
    {40, 128, 128, 3, 2, 1}, {20, 256, 256, 1, 1, 1}, {20, 128, 128, 3, 1, 4},
    {20, 384, 256, 1, 1, 3}, {20, 256, 128, 1, 1, 1}, {20, 512, 256, 1, 1, 1},
    {20, 256, 64, 3, 1, 2},  {20, 64, 64, 3, 1, 2},   {20, 64, 64, 1, 1, 1},
    {20, 64, 10, 1, 1, 1}};

enum class Mode { kInfer, kForward, kBackward, kInputGradient, kWeightGradient };

void record(Tape& tape, const Setting& setting, const ConvProblem& problem, Mode mode) {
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
    tape.launch("", [=](Binder& bind) {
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
  tape.launch("", [=](Binder& bind) {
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
  for (const Layer& layer : kLayers) {
    const ConvProblem problem{ConvGeometry::square(layer.kernel, layer.stride),
                              {setting.batch, layer.side, layer.side, layer.inputs},
                              layer.outputs,
                              setting.dtype};
    const double flops = 2.0 * problem.geometry.taps() * layer.inputs *
                         problem.geometry.output_shape(problem.input, layer.outputs).elements();
    const auto add = [&](const char* what, Mode mode, int passes = 1) {
      cases.push_back({fmt::format("conv {} {}px {}>{} k{} s{}", what, layer.side, layer.inputs,
                                   layer.outputs, layer.kernel, layer.stride),
                       layer.count, passes * flops,
                       [=](Tape& tape) { record(tape, setting, problem, mode); }});
    };
    add("infer", Mode::kInfer);
    add("train fwd", Mode::kForward);
    if (layer.inputs == 3) {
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
