// DenseNet121 with CIFAR's stem: a 3x3 convolution and no pool.
//
// A block's features lie in one buffer, into which each layer writes its own channels. Each layer's
// first norm is left pending on them, so nothing is copied or stored twice.
#include <fmt/core.h>

#include <cmath>

#include "layers/ops.h"
#include "models/classifier.h"

namespace rankfold {
namespace {

class DenseNet121 : public ClassifierNet {
 public:
  DenseNet121(int classes, const Random& random)
      : stem_(add_conv("features.conv0", "features.norm0", {3, kStemWidth, 3}, random)) {
    int width = kStemWidth;
    for (const int depth : {6, 12, 24, 16}) {
      Block& block = blocks_.emplace_back();
      const size_t number = blocks_.size();
      for (int layer = 1; layer <= depth; ++layer, width += kGrowth) {
        const std::string name = fmt::format("features.denseblock{}.denselayer{}", number, layer);
        block.layers.push_back(
            {add_norm(name + ".norm1", width),
             add_conv(name + ".conv1", name + ".norm2", {width, kBottleneck, 1}, random),
             add_conv(name + ".conv2", "", {kBottleneck, kGrowth, 3}, random)});
      }
      if (number == 4) break;
      const std::string name = fmt::format("features.transition{}", number);
      block.norm = &add_norm(name + ".norm", width);
      block.transition = &add_conv(name + ".conv", "", {width, width / 2, 1}, random);
      width /= 2;
    }
    blocks_.back().norm = &add_norm("features.norm5", width);
    add_head("classifier", width, classes, 0, random);
  }

  /// Old files write `norm.1` for `norm1`, and so on.
  void adapt(StateDict& state) const override {
    StateDict renamed;
    for (auto& [old_name, tensor] : state) {
      std::string name = old_name;
      for (const std::string_view old : {"norm.1.", "norm.2.", "conv.1.", "conv.2."}) {
        if (const size_t at = name.find(old); at != std::string::npos)
          name.erase(at + old.find('.'), 1);
      }
      renamed[name] = std::move(tensor);
    }
    state = std::move(renamed);
  }

 private:
  static constexpr int kStemWidth = 64;
  static constexpr int kGrowth = 32;
  static constexpr int kBottleneck = 4 * kGrowth;

  struct ConvSize {
    int inputs;
    int outputs;
    int side;
  };

  struct Layer {
    const Norm& norm;
    const Conv& narrow;
    const Conv& grow;
  };

  struct Block {
    std::vector<Layer> layers;
    const Norm* norm = nullptr;
    /// Null for the last.
    const Conv* transition = nullptr;
  };

  const Norm& add_norm(std::string name, int channels) {
    return add<Norm>(NormSpec{std::move(name), channels, kNormEpsilon, Nonlinearity::kRelu});
  }

  /// DenseNet draws its weights for the fan-in.
  const Conv& add_conv(std::string name, std::string norm_name, ConvSize size,
                       const Random& random) {
    ConvSpec spec = conv_spec(std::move(name), std::move(norm_name), size.inputs, size.outputs,
                              ConvGeometry::square(size.side));
    spec.weight_deviation =
        std::sqrt(2.0F / static_cast<float>(size.inputs * spec.geometry.taps()));
    return add<Conv>(spec, random);
  }

  Activation features(Pass& pass, Activation value) const override {
    Tape& tape = pass.tape();
    value = materialise(tape, stem_(pass, value));
    for (const Block& block : blocks_) {
      for (const auto& [norm, narrow, grow] : block.layers) {
        value = concat(tape, {value, grow(pass, narrow(pass, norm(pass, value)))});
      }
      value = (*block.norm)(pass, value);
      // An average commutes with a 1x1 convolution, which after it has a quarter of the pixels.
      if (block.transition) value = (*block.transition)(pass, average_pool(tape, value, {2, 2}));
    }
    return average_pool(tape, value, {value.shape().h, value.shape().w});
  }

  const Conv& stem_;
  std::vector<Block> blocks_;
};

}  // namespace

std::unique_ptr<ClassifierNet> make_densenet121(int classes, const Random& random) {
  return std::make_unique<DenseNet121>(classes, random);
}

}  // namespace rankfold
