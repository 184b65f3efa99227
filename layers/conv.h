// Convolution, then batch norm or a bias, then a nonlinearity: one differentiable operation.
#pragma once

#include <string>
#include <vector>

#include "core/random.h"
#include "layers/conv_ops.h"
#include "layers/module.h"

namespace rankfold {

class Pass;

struct ConvSpec {
  int inputs = 0;
  int outputs = 0;
  ConvGeometry geometry;
  Nonlinearity nonlinearity = Nonlinearity::kNone;

  /// Prefix of the weight's name, and of the bias's.
  std::string name;
  /// Prefix of the batch norm's parameters. If empty, there is a bias instead, and no nonlinearity.
  std::string norm_name;
  float norm_epsilon = 1e-3F;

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
  /// Weights are drawn uniformly within 1 / sqrt(fan-in), from a stream keyed by the name.
  Conv(ConvSpec spec, const Random& random);

  const ConvSpec& spec() const { return spec_; }
  const std::vector<Link>& links() const { return links_; }
  bool is_factorised() const { return links_.size() > 1; }
  bool has_norm() const { return !spec_.norm_name.empty(); }

  /// Only a label, such as "tucker2": the links say all that there is to compute.
  const std::string& scheme() const { return scheme_; }

  /// Whether the links, applied in order, are one convolution of this shape.
  bool can_take(const std::vector<Link>& links) const;

  /// Replaces the chain. The links' weights need a shape and, unless they are loaded later, values;
  /// they get their names and roles here.
  void set_links(std::string scheme, std::vector<Link> links);

  /// The name that the weight of a factorised convolution's link has.
  std::string factor_name(size_t link) const;

  void fill_bias(float value);

  /// `residual`, if given, is added after the nonlinearity.
  Activation operator()(Pass& pass, const Activation& input, const Activation& residual = {}) const;

 private:
  std::vector<Parameter*> own_parameters() override;

  /// The last linear map, and all that follows it.
  Activation conclude(Pass& pass, const Activation& input, const Filter& filter,
                      const Activation& residual) const;
  Epilogue fold_norm(Pass& pass) const;

  ConvSpec spec_;
  std::string scheme_;
  std::vector<Link> links_;
  /// The batch norm's beta, if there is one.
  Parameter bias_;
  Parameter gamma_;
  Parameter running_mean_;
  Parameter running_variance_;
};

}  // namespace rankfold
