// The CIFAR classifiers. Parameters carry torchvision's names.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/host_tensor.h"
#include "layers/conv.h"
#include "layers/pass.h"

namespace rankfold {

class ClassifierNet : public Module {
 public:
  /// A confusion matrix has the square of this.
  static constexpr int kMostClasses = 2000;

  static std::vector<std::string> names();

  /// Throws `InputError` for a name that is not among `names()`.
  static std::unique_ptr<ClassifierNet> named(std::string_view name, int classes,
                                              const Random& random);

  /// A fresh one with the architecture and classes of a state dict, or null if that is none of
  /// these.
  static std::unique_ptr<ClassifierNet> like(const StateDict& state);

  const std::string& name() const { return name_; }
  int classes() const { return head_->spec().outputs; }

  /// The logits of normalised 32 x 32 pictures.
  Activation operator()(Pass& pass, const Tensor& images) const {
    return (*head_)(pass, features(pass, {.raw = images}));
  }

  /// The tensors that torchvision's model has besides our parameters.
  virtual StateDict constants() const { return {}; }
  /// Changes a state dict of torchvision's, if need be, into an equivalent with those constants.
  virtual void adapt(StateDict& /*state*/) const {}

  /// As torchvision counts them, constants included.
  int64_t count_parameters();

 protected:
  static constexpr float kNormEpsilon = 1e-5F;

  /// Followed by a batch norm, unless `norm_name` is empty. Its weights are drawn as He's rule says
  /// for the fan-out.
  static ConvSpec conv_spec(std::string name, std::string norm_name, int inputs, int outputs,
                            ConvGeometry geometry, Nonlinearity nonlinearity = Nonlinearity::kRelu);

  /// Adds the linear layer. As `ConvSpec::weight_deviation`.
  Conv& add_head(std::string name, int inputs, int classes, float deviation, const Random& random);

 private:
  /// One pixel for each picture.
  virtual Activation features(Pass& pass, Activation value) const = 0;

  std::string name_;
  const Conv* head_ = nullptr;
};

std::unique_ptr<ClassifierNet> make_vgg16(int classes, const Random& random);
std::unique_ptr<ClassifierNet> make_resnet18(int classes, const Random& random);
std::unique_ptr<ClassifierNet> make_resnet50(int classes, const Random& random);
std::unique_ptr<ClassifierNet> make_densenet121(int classes, const Random& random);

}  // namespace rankfold
