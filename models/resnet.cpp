// ResNet18 and ResNet50 with CIFAR's stem: a 3x3 convolution and no pool.
#include <fmt/core.h>

#include <array>
#include <cmath>

#include "layers/ops.h"
#include "models/classifier.h"

namespace rankfold {
namespace {

/// One convolution of a block's branch.
struct Step {
  int side;
  /// Times the stage's base width.
  int width;
  bool has_stride;
};

class ResNet : public ClassifierNet {
 public:
  ResNet(std::array<int, 4> depths, const std::vector<Step>& branch, int classes,
         const Random& random)
      : stem_(
            add<Conv>(conv_spec("conv1", "bn1", 3, kStemWidth, ConvGeometry::square(3)), random)) {
    int width = kStemWidth;
    for (int stage = 0; stage < std::ssize(depths); ++stage) {
      for (int block = 0; block < depths[stage]; ++block) {
        width = add_block(fmt::format("layer{}.{}", stage + 1, block), branch,
                          {.inputs = width,
                           .base = kStemWidth << stage,
                           .stride = stage > 0 && block == 0 ? 2 : 1},
                          random);
      }
    }
    Random stream = random.fork("fc.bias");
    const float bound = 1 / std::sqrt(static_cast<float>(width));
    for (float& bias : add_head("fc", width, classes, 0, random).bias())
      bias = stream.uniform(-bound, bound);
  }

 private:
  static constexpr int kStemWidth = 64;

  struct BlockSize {
    int inputs;
    int base;
    int stride;
  };

  struct Block {
    std::vector<const Conv*> branch;
    /// Null where the shape stays.
    const Conv* shortcut = nullptr;
  };

  /// Returns its width.
  int add_block(const std::string& name, const std::vector<Step>& steps, BlockSize size,
                const Random& random) {
    Block& block = blocks_.emplace_back();
    int width = size.inputs;
    for (const Step& step : steps) {
      const size_t number = block.branch.size() + 1;
      const ConvSpec spec =
          conv_spec(fmt::format("{}.conv{}", name, number), fmt::format("{}.bn{}", name, number),
                    width, step.width * size.base,
                    ConvGeometry::square(step.side, step.has_stride ? size.stride : 1),
                    number < steps.size() ? Nonlinearity::kRelu : Nonlinearity::kNone);
      block.branch.push_back(&add<Conv>(spec, random));
      width = spec.outputs;
    }
    if (size.stride > 1 || size.inputs != width) {
      block.shortcut =
          &add<Conv>(conv_spec(name + ".downsample.0", name + ".downsample.1", size.inputs, width,
                               ConvGeometry::square(1, size.stride), Nonlinearity::kNone),
                     random);
    }
    return width;
  }

  Activation features(Pass& pass, Activation value) const override {
    value = stem_(pass, value);
    for (const Block& block : blocks_) {
      const Activation shortcut = block.shortcut ? (*block.shortcut)(pass, value) : value;
      for (const Conv* conv : block.branch) value = (*conv)(pass, value);
      value = rankfold::add(pass.tape(), value, shortcut, Nonlinearity::kRelu);
    }
    return average_pool(pass.tape(), value, {value.shape().h, value.shape().w});
  }

  const Conv& stem_;
  std::vector<Block> blocks_;
};

}  // namespace

std::unique_ptr<ClassifierNet> make_resnet18(int classes, const Random& random) {
  return std::make_unique<ResNet>(std::array{2, 2, 2, 2},
                                  std::vector<Step>{{3, 1, true}, {3, 1, false}}, classes, random);
}

std::unique_ptr<ClassifierNet> make_resnet50(int classes, const Random& random) {
  return std::make_unique<ResNet>(std::array{3, 4, 6, 3},
                                  std::vector<Step>{{1, 1, false}, {3, 1, true}, {1, 4, false}},
                                  classes, random);
}

}  // namespace rankfold
