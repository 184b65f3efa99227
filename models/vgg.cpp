// VGG16 with batch norm and one linear layer.
//
// torchvision's convolutions have biases, which batch norm cancels: their gradient is zero. Here
// they are constants of 0, and any other value that a state dict brings moves into the running
// mean.
#include <fmt/core.h>

#include <utility>

#include "layers/ops.h"
#include "models/classifier.h"

namespace rankfold {
namespace {

class Vgg16 : public ClassifierNet {
 public:
  Vgg16(int classes, const Random& random) {
    constexpr std::pair<int, int> kWidthsAndDepths[] = {
        {64, 2}, {128, 2}, {256, 3}, {512, 3}, {512, 3}};
    int inputs = 3;
    int index = 0;
    for (const auto& [width, depth] : kWidthsAndDepths) {
      for (int layer = 0; layer < depth; ++layer) {
        const ConvSpec spec =
            conv_spec(fmt::format("features.{}", index), fmt::format("features.{}", index + 1),
                      std::exchange(inputs, width), width, ConvGeometry::square(3));
        const bool pools = layer == depth - 1;
        layers_.push_back({add<Conv>(spec, random), pools});
        index += pools ? 4 : 3;  // the norm, the ReLU and the pool have numbers too
      }
    }
    add_head("classifier", inputs, classes, 0.01F, random);
  }

  StateDict constants() const override {
    StateDict biases;
    for (const Layer& layer : layers_) {
      const ConvSpec& spec = layer.conv.spec();
      biases[spec.name + ".bias"] = {{spec.outputs}, std::vector<float>(spec.outputs)};
    }
    return biases;
  }

  void adapt(StateDict& state) const override {
    for (const Layer& layer : layers_) {
      const auto bias = state.find(layer.conv.spec().name + ".bias");
      const auto mean = state.find(layer.conv.spec().norm_name + ".running_mean");
      if (bias == state.end() || mean == state.end() || bias->second.dims != mean->second.dims)
        continue;
      std::vector<float>& means = mean->second.values;
      std::ranges::transform(means, bias->second.values, means.begin(), std::minus{});
      std::ranges::fill(bias->second.values, 0.0F);
    }
  }

 private:
  struct Layer {
    const Conv& conv;
    bool pools;
  };

  Activation features(Pass& pass, Activation value) const override {
    for (const auto& [conv, pools] : layers_) {
      value = conv(pass, value);
      if (pools) value = max_pool(pass.tape(), value, {.kernel = {2, 2}, .stride = {2, 2}});
    }
    return value;
  }

  std::vector<Layer> layers_;
};

}  // namespace

std::unique_ptr<ClassifierNet> make_vgg16(int classes, const Random& random) {
  return std::make_unique<Vgg16>(classes, random);
}

}  // namespace rankfold
