// What a module needs in order to record itself.
#pragma once

#include <optional>
#include <unordered_map>

#include "layers/conv_ops.h"
#include "layers/weights.h"

namespace rankfold {

class Conv;

/// How factorised convolutions run. The results agree to rounding.
enum class ChainMode : uint8_t {
  /// Layer by layer, whichever of the others is estimated to be faster.
  kCheapest,
  /// One convolution for each link.
  kLinks,
  /// The factors are multiplied into a dense kernel, whose gradient is projected back onto them.
  kRebuilt,
};

constexpr const char* name_of(ChainMode mode) {
  return mode == ChainMode::kCheapest ? "auto" : mode == ChainMode::kLinks ? "links" : "rebuilt";
}

/// A convolution, or a link of a chain, at the size that it ran at.
struct ConvUse {
  ConvProblem problem;
  /// Forward.
  int64_t multiply_adds = 0;
};

/// One recording of the module that `weights` belong to, for training or for inference.
class Pass {
 public:
  /// Batch norms use the batch's statistics, and `Tape::backward` adds to `gradients`, a flat
  /// buffer of `weights`.
  static Pass training(Tape& tape, const Weights& weights, Tensor gradients,
                       ChainMode chains = ChainMode::kCheapest) {
    return {tape, tape, weights, std::move(gradients), chains};
  }

  /// Work that depends on the weights alone goes on `preparation`, which must be replayed first and
  /// then only when they change.
  static Pass inference(Tape& tape, Tape& preparation, const Weights& weights,
                        ChainMode chains = ChainMode::kCheapest) {
    return {tape, preparation, weights, {}, chains};
  }

  Tape& tape() const { return *tape_; }
  Tape& preparation() const { return *preparation_; }
  bool is_training() const { return static_cast<bool>(gradients_); }

  /// A parameter in fp32, and in the precision of the activations.
  Trainable exact(const Parameter& parameter) const;
  Trainable rounded(const Parameter& parameter) const;

  /// Empty unless the convolution runs as `ChainMode::kRebuilt`.
  std::optional<Trainable> rebuilt_kernel(const Conv& conv) const;

  /// Those recorded so far. A chain counts link by link, however it runs.
  const std::vector<ConvUse>& convolutions() const { return convolutions_; }
  void note(const ConvUse& use) { convolutions_.push_back(use); }

 private:
  Pass(Tape& tape, Tape& preparation, const Weights& weights, Tensor gradients, ChainMode chains);

  Tape* tape_;
  Tape* preparation_;
  const Weights* weights_;
  Tensor gradients_;
  std::unordered_map<const Conv*, Trainable> rebuilt_;
  std::vector<ConvUse> convolutions_;
};

/// Those of a forward pass of a network that is called with a `Pass` and its images, in order.
template <class Net>
std::vector<ConvUse> convolutions_of(Net& net, Shape images) {
  const Weights weights(net, Device::cpu(), DType::kFloat32);
  Tape unused(weights.device());
  Pass pass = Pass::inference(unused, unused, weights, ChainMode::kLinks);
  net(pass, Tensor::planned(images, DType::kFloat32));
  return pass.convolutions();
}

}  // namespace rankfold
