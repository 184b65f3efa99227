// Convolution, then batch norm or a bias, then a nonlinearity: one differentiable operation.
#pragma once

#include <string>
#include <vector>

#include "core/random.h"
#include "layers/conv_ops.h"
#include "layers/norm.h"

namespace rankfold {

class Pass;

struct ConvSpec {
  int inputs = 0;
  int outputs = 0;
  ConvGeometry geometry;
  Nonlinearity nonlinearity = Nonlinearity::kNone;

  /// Prefix of the weight's name, and of the bias's.
  std::string name;
  /// Prefix of the batch norm's parameters. If empty, there is none, and no nonlinearity.
  std::string norm_name;
  float norm_epsilon = 1e-3F;
  /// Of a layer without a batch norm.
  bool has_bias = true;
  /// A linear layer is a 1x1 convolution of one pixel, whose weight is saved as a matrix.
  bool is_linear = false;
  /// Of normal initial weights. With 0 they are uniform within 1 / sqrt(fan-in).
  float weight_deviation = 0;

  /// Set for a network's first and last layers, which lose most by being factorised.
  bool stays_dense = false;
};

/// One linear map of a convolution's chain. A dense convolution is a chain of one.
struct Link {
  ConvGeometry geometry;
  /// Then the weight is {channels, height, width, 1}. Never the first or last link.
  bool depthwise = false;
  Parameter weight;

  int inputs() const { return depthwise ? weight.shape.n : weight.shape.c; }
  int outputs() const { return weight.shape.n; }
};

class Conv : public Module {
 public:
  /// Weights are drawn from a stream keyed by the name.
  Conv(ConvSpec spec, const Random& random);

  const ConvSpec& spec() const { return spec_; }
  const std::vector<Link>& links() const { return links_; }
  bool is_factorised() const { return links_.size() > 1; }

  /// Only a label, such as "tucker2": the links say all that there is to compute.
  const std::string& scheme() const { return scheme_; }

  /// Whether the links, applied in order, are one convolution of this shape.
  bool can_take(const std::vector<Link>& links) const;

  /// Replaces the chain. The links' weights need a shape and, unless they are loaded later, values;
  /// they get their names and roles here.
  void set_links(std::string scheme, std::vector<Link> links);

  /// The name that the weight of a factorised convolution's link has.
  std::string factor_name(size_t link) const;

  std::span<float> bias() { return bias_.values; }

  /// `residual`, if given, is added after the nonlinearity.
  Activation operator()(Pass& pass, const Activation& input, const Activation& residual = {}) const;

 private:
  std::vector<Parameter*> own_parameters() override;

  /// The last linear map, and all that follows it.
  Activation conclude(Pass& pass, const Activation& input, const Filter& filter,
                      const Activation& residual) const;

  ConvSpec spec_;
  std::string scheme_;
  std::vector<Link> links_;
  /// At most one of these.
  const Norm* norm_ = nullptr;
  Parameter bias_;
};

}  // namespace rankfold
