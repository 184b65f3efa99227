#include "layers/pass.h"

#include "kernels/conv_cost.h"
#include "layers/conv.h"
#include "layers/dense_kernels.h"

namespace rankfold {
namespace {

bool is_cheaper_rebuilt(const Conv& conv, const Weights& weights) {
  // Costs grow with the number of pixels alike, so any size will do.
  const Shape input{.h = 64, .w = 64, .c = conv.spec().inputs};
  const auto cost = [&](const ConvGeometry& geometry, Shape of, int outputs, bool depthwise) {
    const ConvProblem problem{geometry, of, outputs, weights.precision()};
    return weights.device().visit([&](auto on) { return estimated_cost(problem, depthwise, on); });
  };
  double as_links = 0;
  Shape shape = input;
  for (const Link& link : conv.links()) {
    as_links += cost(link.geometry, shape, link.outputs(), link.depthwise);
    shape = link.geometry.output_shape(shape, link.outputs());
  }
  return cost(conv.spec().geometry, input, conv.spec().outputs, false) < as_links;
}

}  // namespace

Pass::Pass(Tape& tape, Tape& preparation, const Weights& weights, Tensor gradients,
           ChainMode chains)
    : tape_(&tape),
      preparation_(&preparation),
      weights_(&weights),
      gradients_(std::move(gradients)) {
  std::vector<const Conv*> chosen = factorised_convolutions(weights.module());
  std::erase_if(chosen, [&](const Conv* conv) {
    return chains == ChainMode::kCheapest ? !is_cheaper_rebuilt(*conv, weights)
                                          : chains == ChainMode::kLinks;
  });
  const std::vector<Trainable> kernels = rebuild_kernels(preparation, weights, chosen, gradients_);
  for (size_t index = 0; index < chosen.size(); ++index) rebuilt_[chosen[index]] = kernels[index];
}

Trainable Pass::exact(const Parameter& parameter) const {
  return {weights_->part(weights_->values(), parameter),
          is_training() ? weights_->part(gradients_, parameter) : Tensor()};
}

Trainable Pass::rounded(const Parameter& parameter) const {
  return {weights_->part(weights_->rounded(), parameter), exact(parameter).gradient};
}

std::optional<Trainable> Pass::rebuilt_kernel(const Conv& conv) const {
  const auto found = rebuilt_.find(&conv);
  return found == rebuilt_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace rankfold
