#include "layers/conv.h"

#include <cmath>
#include <numbers>

#include "core/error.h"
#include "layers/conv_ops.h"
#include "layers/ops.h"
#include "layers/pass.h"

namespace rankfold {
namespace {

/// Box and Muller's method.
float standard_normal(Random& random) {
  const float radius = std::sqrt(-2 * std::log(1 - random.uniform()));
  return radius * std::cos(2 * std::numbers::pi_v<float> * random.uniform());
}

}  // namespace

Conv::Conv(ConvSpec spec, const Random& random) : spec_(std::move(spec)) {
  const auto [height, width] = spec_.geometry.kernel;
  Link dense{.geometry = spec_.geometry,
             .weight = {.shape = {spec_.outputs, height, width, spec_.inputs}}};
  Random stream = random.fork(spec_.name);
  const float bound = 1 / std::sqrt(static_cast<float>(height * width * spec_.inputs));
  dense.weight.values.resize(dense.weight.shape.elements());
  for (float& value : dense.weight.values) {
    value = spec_.weight_deviation > 0 ? spec_.weight_deviation * standard_normal(stream)
                                       : stream.uniform(-bound, bound);
  }
  set_links("", {std::move(dense)});

  if (!spec_.norm_name.empty()) {
    norm_ = &add<Norm>(
        NormSpec{spec_.norm_name, spec_.outputs, spec_.norm_epsilon, spec_.nonlinearity});
    return;
  }
  require(spec_.nonlinearity == Nonlinearity::kNone, "{}: a nonlinearity needs a batch norm",
          spec_.name);
  if (spec_.has_bias)
    bias_ = Parameter::column(spec_.name + ".bias", Role::kBias, spec_.outputs, 0);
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
    weight.is_matrix = spec_.is_linear && !is_factorised();
  }
}

std::string Conv::factor_name(size_t link) const {
  return fmt::format("{}.factors.{}", spec_.name, link);
}

std::vector<Parameter*> Conv::own_parameters() {
  std::vector<Parameter*> own;
  own.reserve(links_.size() + 1);
  for (Link& link : links_) own.push_back(&link.weight);
  if (!bias_.values.empty()) own.push_back(&bias_);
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
  const Epilogue bias{.shift = bias_.values.empty() ? Trainable() : pass.exact(bias_)};
  if (!pass.is_training()) {
    Epilogue epilogue = norm_ ? norm_->folded(pass) : bias;
    epilogue.residual = materialise(tape, residual).raw;
    return conv(tape, input, filter, epilogue);
  }
  const Activation output =
      norm_ ? conv(tape, input, filter, norm_->by_batch(pass)) : conv(tape, input, filter, bias);
  return residual.raw ? rankfold::add(tape, output, residual) : output;
}

}  // namespace rankfold
