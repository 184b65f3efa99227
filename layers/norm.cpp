#include "layers/norm.h"

#include <array>

#include "core/error.h"
#include "kernels/batch_norm.h"
#include "kernels/norm.h"
#include "layers/gradient.h"
#include "layers/ops.h"
#include "layers/pass.h"

namespace rankfold {

Norm::Norm(NormSpec spec) : spec_(std::move(spec)) {
  const auto column = [&](const char* suffix, Role role, float value) {
    return Parameter::column(spec_.name + suffix, role, spec_.channels, value);
  };
  gamma_ = column(".weight", Role::kNormScale, 1);
  beta_ = column(".bias", Role::kBias, 0);
  running_mean_ = column(".running_mean", Role::kStatistic, 0);
  running_variance_ = column(".running_var", Role::kStatistic, 1);
}

std::vector<Parameter*> Norm::own_parameters() {
  return {&gamma_, &beta_, &running_mean_, &running_variance_};
}

BatchNorm Norm::by_batch(const Pass& pass) const {
  return {.gamma = pass.exact(gamma_),
          .beta = pass.exact(beta_),
          .staged_mean = pass.exact(running_mean_).gradient,
          .staged_variance = pass.exact(running_variance_).gradient,
          .epsilon = spec_.epsilon,
          .nonlinearity = spec_.nonlinearity};
}

Tensor Norm::running_table(Pass& pass) const {
  const int channels = spec_.channels;
  Tensor table = Tensor::allocate(pass.tape().device(), {.w = NormTable::kRows, .c = channels},
                                  DType::kFloat32);
  const std::array columns{pass.exact(gamma_).value, pass.exact(beta_).value,
                           pass.exact(running_mean_).value, pass.exact(running_variance_).value};
  pass.preparation().launch(spec_.name, [=, epsilon = spec_.epsilon](Binder& bind) {
    return FoldNorm{.table = to_norm_table(bind.write(table)),
                    .channels = channels,
                    .gamma = bind.read<float>(columns[0]),
                    .beta = bind.read<float>(columns[1]),
                    .mean = bind.read<float>(columns[2]),
                    .variance = bind.read<float>(columns[3]),
                    .epsilon = epsilon};
  });
  return table;
}

Epilogue Norm::folded(Pass& pass) const {
  const Tensor table = running_table(pass);
  const Shape row{.c = spec_.channels};
  return {.scale = table.window(0, row),
          .shift = {table.window(row.c, row)},
          .nonlinearity = spec_.nonlinearity};
}

Activation Norm::operator()(Pass& pass, const Activation& input) const {
  require(input.shape().c == spec_.channels, "{}: the input is {}, but it takes {} channels",
          spec_.name, to_string(input.shape()), spec_.channels);
  Tape& tape = pass.tape();
  const Activation plain = materialise(tape, input);
  Activation output{.raw = plain.raw,
                    .nonlinearity = spec_.nonlinearity,
                    .pending = {{0, spec_.channels}},
                    .borrows_raw = true};
  if (!pass.is_training()) {
    output.norm = running_table(pass);
    return output;
  }

  output.norm = Activation::planned_norm(spec_.channels);
  output.gradient = Tensor::planned(plain.shape(), plain.raw.dtype());
  const BatchNorm norm = by_batch(pass);
  tape.launch(spec_.name, [=](Binder& bind) {
    return MeasureBatch{bind.read(plain.raw), norm.write(bind, output.norm)};
  });
  tape.on_backward([=, &tape, name = spec_.name] {
    if (!complete_gradient(tape, output)) return;
    const Tensor coefficients =
        finish_gradient(tape, output, norm.gamma.gradient, norm.beta.gradient);
    if (!plain.gradient) return;
    const GradientTarget target(tape, plain);
    tape.launch(name + " gradient", [=](Binder& bind) {
      return PassRawGradient{read_gradient(bind, output, coefficients), plain.read(bind),
                             target.write(bind)};
    });
  });
  return output;
}

}  // namespace rankfold
