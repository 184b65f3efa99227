#include "layers/conv.h"

#include <cmath>

#include "core/error.h"
#include "kernels/norm.h"
#include "layers/conv_ops.h"
#include "layers/ops.h"
#include "layers/pass.h"

namespace rankfold {
namespace {

Parameter column(std::string name, Role role, int channels, float value) {
  return {std::move(name), role, {.c = channels}, std::vector<float>(channels, value)};
}

}  // namespace

Conv::Conv(ConvSpec spec, const Random& random) : spec_(std::move(spec)) {
  const auto [height, width] = spec_.geometry.kernel;
  Link dense{.geometry = spec_.geometry,
             .weight = {.shape = {spec_.outputs, height, width, spec_.inputs}}};
  Random stream = random.fork(spec_.name);
  const float bound = 1 / std::sqrt(static_cast<float>(height * width * spec_.inputs));
  dense.weight.values.resize(dense.weight.shape.elements());
  for (float& value : dense.weight.values) value = stream.uniform(-bound, bound);
  set_links("", {std::move(dense)});

  if (!has_norm()) {
    require(spec_.nonlinearity == Nonlinearity::kNone, "{}: a nonlinearity needs a batch norm",
            spec_.name);
    bias_ = column(spec_.name + ".bias", Role::kBias, spec_.outputs, 0);
    return;
  }
  const std::string& prefix = spec_.norm_name;
  gamma_ = column(prefix + ".weight", Role::kNormScale, spec_.outputs, 1);
  bias_ = column(prefix + ".bias", Role::kBias, spec_.outputs, 0);
  running_mean_ = column(prefix + ".running_mean", Role::kStatistic, spec_.outputs, 0);
  running_variance_ = column(prefix + ".running_var", Role::kStatistic, spec_.outputs, 1);
}

bool Conv::can_take(const std::vector<Link>& links) const {
  if (links.empty() || links.front().depthwise || links.back().depthwise) return false;
  int channels = spec_.inputs;
  for (const Link& link : links) {
    const Shape shape = link.weight.shape;
    const bool fits = link.inputs() == channels && link.outputs() > 0 &&
                      Extent{shape.h, shape.w} == link.geometry.kernel &&
                      (!link.depthwise || shape.c == 1);
    if (!fits) return false;
    channels = link.outputs();
  }
  // Along each axis, one link has the kernel, stride and padding, and the others have none.
  for (const auto axis : {&Extent::h, &Extent::w}) {
    const auto along = [&](const ConvGeometry& geometry) {
      return std::array{geometry.kernel.*axis, geometry.stride.*axis, geometry.padding.*axis};
    };
    auto found = along({});
    for (const Link& link : links) {
      if (along(link.geometry) == along({})) continue;
      if (found != along({})) return false;
      found = along(link.geometry);
    }
    if (found != along(spec_.geometry)) return false;
  }
  return channels == spec_.outputs;
}

void Conv::set_links(std::string scheme, std::vector<Link> links) {
  require(can_take(links), "{}: the links do not make up a convolution of its shape", spec_.name);
  scheme_ = std::move(scheme);
  links_ = std::move(links);
  for (size_t index = 0; index < links_.size(); ++index) {
    Parameter& weight = links_[index].weight;
    weight.role = is_factorised() ? Role::kFactor : Role::kKernel;
    weight.name = is_factorised() ? factor_name(index) : spec_.name + ".weight";
  }
}

std::string Conv::factor_name(size_t link) const {
  return fmt::format("{}.factors.{}", spec_.name, link);
}

void Conv::fill_bias(float value) { std::ranges::fill(bias_.values, value); }

std::vector<Parameter*> Conv::own_parameters() {
  std::vector<Parameter*> own;
  own.reserve(links_.size() + 4);
  for (Link& link : links_) own.push_back(&link.weight);
  if (has_norm()) {
    own.insert(own.end(), {&gamma_, &bias_, &running_mean_, &running_variance_});
  } else {
    own.push_back(&bias_);
  }
  return own;
}

Activation Conv::operator()(Pass& pass, const Activation& input, const Activation& residual) const {
  for (Shape shape = input.shape(); const Link& link : links_) {
    const ConvProblem problem{link.geometry, shape, link.outputs(), input.raw.dtype()};
    shape = link.geometry.output_shape(shape, link.outputs());
    pass.note({problem, shape.pixels() * link.weight.shape.elements()});
  }
  if (const auto kernel = pass.rebuilt_kernel(*this)) {
    return conclude(pass, input, {spec_.name, spec_.geometry, *kernel}, residual);
  }
  const auto filter_of = [&](const Link& link) {
    return Filter{is_factorised() ? link.weight.name : spec_.name, link.geometry,
                  pass.rounded(link.weight)};
  };
  Activation value = input;
  for (const Link& link : std::span(links_).first(links_.size() - 1)) {
    value = link.depthwise ? depthwise_conv(pass.tape(), value, filter_of(link))
                           : conv(pass.tape(), value, filter_of(link));
  }
  return conclude(pass, value, filter_of(links_.back()), residual);
}

Activation Conv::conclude(Pass& pass, const Activation& input, const Filter& filter,
                          const Activation& residual) const {
  Tape& tape = pass.tape();
  if (!pass.is_training()) {
    Epilogue epilogue = has_norm() ? fold_norm(pass) : Epilogue{.shift = pass.exact(bias_)};
    epilogue.residual = materialise(tape, residual).raw;
    return conv(tape, input, filter, epilogue);
  }
  const Activation output =
      has_norm() ? conv(tape, input, filter,
                        BatchNorm{.gamma = pass.exact(gamma_),
                                  .beta = pass.exact(bias_),
                                  .staged_mean = pass.exact(running_mean_).gradient,
                                  .staged_variance = pass.exact(running_variance_).gradient,
                                  .epsilon = spec_.norm_epsilon,
                                  .nonlinearity = spec_.nonlinearity})
                 : conv(tape, input, filter, Epilogue{.shift = pass.exact(bias_)});
  return residual.raw ? rankfold::add(tape, output, residual) : output;
}

Epilogue Conv::fold_norm(Pass& pass) const {
  const int channels = spec_.outputs;
  const Tensor table = Tensor::allocate(pass.tape().device(),
                                        {.w = NormTable::kRows, .c = channels}, DType::kFloat32);
  const std::array columns{pass.exact(gamma_).value, pass.exact(bias_).value,
                           pass.exact(running_mean_).value, pass.exact(running_variance_).value};
  pass.preparation().launch(spec_.norm_name, [=, epsilon = spec_.norm_epsilon](Binder& bind) {
    return FoldNorm{.table = to_norm_table(bind.write(table)),
                    .channels = channels,
                    .gamma = bind.read<float>(columns[0]),
                    .beta = bind.read<float>(columns[1]),
                    .mean = bind.read<float>(columns[2]),
                    .variance = bind.read<float>(columns[3]),
                    .epsilon = epsilon};
  });
  return {.scale = table.window(0, {.c = channels}),
          .shift = {table.window(channels, {.c = channels})},
          .nonlinearity = spec_.nonlinearity};
}

}  // namespace rankfold
