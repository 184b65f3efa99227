// Batch norm and the nonlinearity after it.
#pragma once

#include <string>

#include "layers/conv_ops.h"
#include "layers/module.h"

namespace rankfold {

class Pass;

struct NormSpec {
  /// Prefix of the parameters' names.
  std::string name;
  int channels = 0;
  float epsilon = 0;
  Nonlinearity nonlinearity = Nonlinearity::kNone;
};

class Norm : public Module {
 public:
  explicit Norm(NormSpec spec);

  /// Leaves itself pending on the input's values, which it does not copy. After a convolution,
  /// prefer `ConvSpec::norm_name`, which takes the statistics for free.
  Activation operator()(Pass& pass, const Activation& input) const;

  /// For a convolution that applies this in training, and for one that does so in inference.
  BatchNorm by_batch(const Pass& pass) const;
  Epilogue folded(Pass& pass) const;

 private:
  std::vector<Parameter*> own_parameters() override;

  /// A `NormTable` of the running statistics.
  Tensor running_table(Pass& pass) const;

  NormSpec spec_;
  Parameter gamma_;
  Parameter beta_;
  Parameter running_mean_;
  Parameter running_variance_;
};

}  // namespace rankfold
