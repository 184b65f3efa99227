#include "layers/conv_ops.h"

#include "core/error.h"
#include "kernels/depthwise.h"
#include "kernels/elementwise.h"
#include "layers/gradient.h"

namespace rankfold {
namespace {

Activation planned_output(const Activation& input, const Filter& filter, int expected_inputs) {
  const Tensor& weight = filter.weight.value;
  require(input.shape().c == expected_inputs && input.raw.dtype() == weight.dtype(),
          "{}: the input is {} {}, but the weight takes {} channels of {}", filter.name,
          name_of(input.raw.dtype()), to_string(input.shape()), expected_inputs,
          name_of(weight.dtype()));
  return Activation::planned(filter.geometry.output_shape(input.shape(), weight.shape().n),
                             weight.dtype(), static_cast<bool>(filter.weight.gradient));
}

void conv_backward(Tape& tape, const Activation& input, const Filter& filter,
                   const Activation& output, const Tensor& coefficients = {}) {
  const auto launch = [&](const char* what, const GradientTarget& target,
                          const Tensor& weight_gradient) {
    tape.launch(filter.name + what, [=](Binder& bind) {
      return ConvBackward{.geometry = filter.geometry,
                          .input = input.read(bind),
                          .weight = bind.read(filter.weight.value),
                          .output_gradient = read_gradient(bind, output, coefficients),
                          .input_gradient = target.write(bind),
                          .weight_gradient = bind.write<float>(weight_gradient)};
    });
  };
  if (input.gradient) {
    const GradientTarget target(tape, input);
    const ConvProblem problem{filter.geometry, input.shape(), output.shape().c, input.raw.dtype()};
    if (tape.device().visit([&](auto on) { return fuses_gradients(problem, on); })) {
      return launch(" gradients", target, filter.weight.gradient);
    }
    launch(" input gradient", target, {});
  }
  launch(" weight gradient", {}, filter.weight.gradient);
}

}  // namespace

BatchNormalisation BatchNorm::write(Binder& bind, const Tensor& table) const {
  return {.table = to_norm_table(bind.write(table)),
          .gamma = bind.read<float>(gamma.value),
          .beta = bind.read<float>(beta.value),
          .epsilon = epsilon,
          .staged_mean = bind.write<float>(staged_mean),
          .staged_variance = bind.write<float>(staged_variance)};
}

Activation conv(Tape& tape, const Activation& input, const Filter& filter,
                const Epilogue& epilogue) {
  const Activation output = planned_output(input, filter, filter.weight.value.shape().c);
  tape.launch(filter.name, [=](Binder& bind) {
    return ConvForward{.geometry = filter.geometry,
                       .input = input.read(bind),
                       .weight = bind.read(filter.weight.value),
                       .output = bind.write(output.raw),
                       .epilogue = {.scale = bind.read<float>(epilogue.scale),
                                    .shift = bind.read<float>(epilogue.shift.value),
                                    .nonlinearity = epilogue.nonlinearity,
                                    .residual = bind.read(epilogue.residual)}};
  });
  if (!output.gradient) return output;

  require(!epilogue.scale && !epilogue.residual && epilogue.nonlinearity == Nonlinearity::kNone,
          "{}: in training, an epilogue can only add a bias", filter.name);
  tape.on_backward([=, &tape] {
    if (!complete_gradient(tape, output)) return;
    conv_backward(tape, input, filter, output);
    if (!epilogue.shift.gradient) return;
    tape.launch(filter.name + " bias gradient", [=](Binder& bind) {
      return SumPixels{bind.read(output.gradient), bind.write<float>(epilogue.shift.gradient)};
    });
  });
  return output;
}

Activation conv(Tape& tape, const Activation& input, const Filter& filter, const BatchNorm& norm) {
  Activation output = planned_output(input, filter, filter.weight.value.shape().c);
  output.norm = Activation::planned_norm(output.shape().c);
  output.nonlinearity = norm.nonlinearity;
  output.pending = {{0, output.shape().c}};
  tape.launch(filter.name, [=](Binder& bind) {
    return ConvForward{.geometry = filter.geometry,
                       .input = input.read(bind),
                       .weight = bind.read(filter.weight.value),
                       .output = bind.write(output.raw),
                       .batch_norm = norm.write(bind, output.norm)};
  });
  tape.on_backward([=, &tape] {
    if (!complete_gradient(tape, output)) return;
    conv_backward(tape, input, filter, output,
                  finish_gradient(tape, output, norm.gamma.gradient, norm.beta.gradient));
  });
  return output;
}

Activation depthwise_conv(Tape& tape, const Activation& input, const Filter& filter) {
  require(input.is_plain(), "{}: a depthwise convolution needs a plain input", filter.name);
  const Activation output = planned_output(input, filter, filter.weight.value.shape().n);
  tape.launch(filter.name, [=](Binder& bind) {
    return DepthwiseForward{filter.geometry, bind.read(input.raw), bind.read(filter.weight.value),
                            bind.write(output.raw)};
  });
  if (!output.gradient) return output;
  tape.on_backward([=, &tape] {
    if (!complete_gradient(tape, output)) return;
    require(input.gradient && !tape.gradients().add_writer(input.gradient)->accumulates,
            "{}: a depthwise convolution must be the only consumer of a trained layer",
            filter.name);
    tape.launch(filter.name + " gradients", [=](Binder& bind) {
      return DepthwiseBackward{.geometry = filter.geometry,
                               .input = bind.read(input.raw),
                               .weight = bind.read(filter.weight.value),
                               .output_gradient = bind.read(output.gradient),
                               .input_gradient = bind.write(input.gradient),
                               .weight_gradient = bind.write<float>(filter.weight.gradient)};
    });
  });
  return output;
}

}  // namespace rankfold
