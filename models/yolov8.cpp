#include "models/yolov8.h"

#include <cmath>
#include <numeric>

#include "layers/conv.h"
#include "layers/ops.h"
#include "layers/state.h"

namespace rankfold {
namespace {

constexpr int kFinestStride = 8;

ConvSpec conv_norm_silu(const std::string& name, int inputs, int outputs, int side, int step = 1) {
  return {.inputs = inputs,
          .outputs = outputs,
          .geometry = ConvGeometry::square(side, step),
          .nonlinearity = Nonlinearity::kSilu,
          .name = name + ".conv",
          .norm_name = name + ".bn"};
}

/// Splits its channels in two, runs one half through a chain of units, and mixes all it has seen.
class C2f : public Module {
 public:
  C2f(const std::string& name, int inputs, YoloV8Config::Layer size, bool is_residual,
      const Random& random)
      : half_(size.width / 2),
        is_residual_(is_residual),
        split_(add<Conv>(conv_norm_silu(name + ".cv1", inputs, 2 * half_, 1), random)),
        mix_(add<Conv>(conv_norm_silu(name + ".cv2", (2 + size.units) * half_, size.width, 1),
                       random)) {
    for (int unit = 0; unit < size.units; ++unit) {
      const std::string prefix = fmt::format("{}.m.{}", name, unit);
      units_.push_back({add<Conv>(conv_norm_silu(prefix + ".cv1", half_, half_, 3), random),
                        add<Conv>(conv_norm_silu(prefix + ".cv2", half_, half_, 3), random)});
    }
  }

  Activation operator()(Pass& pass, const Activation& input) const {
    std::vector<Activation> parts{split_(pass, input)};
    Activation latest = parts.front().channels({half_, 2 * half_});
    for (const auto& [first, second] : units_) {
      latest = second(pass, first(pass, latest), is_residual_ ? latest : Activation{});
      parts.push_back(latest);
    }
    return mix_(pass, concat(pass.tape(), parts));
  }

 private:
  struct Unit {
    const Conv& first;
    const Conv& second;
  };

  int half_;
  bool is_residual_;
  const Conv& split_;
  const Conv& mix_;
  std::vector<Unit> units_;
};

/// Mixes its input with maxima over three ever wider windows.
class Sppf : public Module {
 public:
  Sppf(const std::string& name, int inputs, int outputs, const Random& random)
      : reduce_(add<Conv>(conv_norm_silu(name + ".cv1", inputs, inputs / 2, 1), random)),
        mix_(add<Conv>(conv_norm_silu(name + ".cv2", 4 * (inputs / 2), outputs, 1), random)) {}

  Activation operator()(Pass& pass, const Activation& input) const {
    std::vector<Activation> parts{reduce_(pass, input)};
    while (parts.size() < 4) {
      parts.push_back(max_pool(pass.tape(), parts.back(), ConvGeometry::square(5)));
    }
    return mix_(pass, concat(pass.tape(), parts));
  }

 private:
  const Conv& reduce_;
  const Conv& mix_;
};

/// The box logits or the class logits of one level.
class HeadBranch : public Module {
 public:
  struct Size {
    int inputs;
    int width;
    int outputs;
  };

  HeadBranch(const std::string& name, Size size, float bias, const Random& random)
      : first_(add<Conv>(conv_norm_silu(name + ".0", size.inputs, size.width, 3), random)),
        second_(add<Conv>(conv_norm_silu(name + ".1", size.width, size.width, 3), random)),
        last_(add<Conv>(ConvSpec{.inputs = size.width,
                                 .outputs = size.outputs,
                                 .name = name + ".2",
                                 .stays_dense = true},
                        random)) {
    std::ranges::fill(last_.bias(), bias);
  }

  Activation operator()(Pass& pass, const Activation& input) const {
    return last_(pass, second_(pass, first_(pass, input)));
  }

 private:
  const Conv& first_;
  const Conv& second_;
  Conv& last_;
};

/// Starts a level at about five objects in a 640 px picture.
float initial_class_bias(int classes, int stride) {
  const double cells = std::pow(640.0 / stride, 2);
  return static_cast<float>(std::log(5.0 / classes / cells));
}

}  // namespace

YoloV8::YoloV8(YoloV8Config config, const Random& random) : config_(std::move(config)) {
  const auto width = [&](int layer) { return config_.layers.at(layer).width; };
  const auto name = [](int layer) { return fmt::format("model.{}", layer); };
  const auto halve = [&](int layer, int inputs) {
    ConvSpec spec = conv_norm_silu(name(layer), inputs, width(layer), 3, 2);
    spec.stays_dense = layer == 0;
    layers_[layer] = [&conv = add<Conv>(spec, random)](Pass& pass, const Activation& input) {
      return conv(pass, input);
    };
  };
  const auto c2f = [&](int layer, int inputs, bool is_residual) {
    layers_[layer] =
        std::cref(add<C2f>(name(layer), inputs, config_.layers.at(layer), is_residual, random));
  };

  halve(0, 3);
  halve(1, width(0));
  c2f(2, width(1), true);
  for (const int layer : {3, 5, 7}) {
    halve(layer, width(layer - 1));
    c2f(layer + 1, width(layer), true);
  }
  layers_[9] = std::cref(add<Sppf>(name(9), width(8), width(9), random));

  c2f(12, width(9) + width(6), false);
  c2f(15, width(12) + width(4), false);
  halve(16, width(15));
  c2f(18, width(16) + width(12), false);
  halve(19, width(18));
  c2f(21, width(19) + width(9), false);

  const int box_width = std::max(4 * kDistanceBins, width(15) / 4);
  const int class_width = std::max(width(15), std::min(config_.classes, 100));
  for (int level = 0; const int inputs : {width(15), width(18), width(21)}) {
    box_branches_.emplace_back(std::cref(
        add<HeadBranch>(fmt::format("model.22.cv2.{}", level),
                        HeadBranch::Size{inputs, box_width, 4 * kDistanceBins}, 2.0F, random)));
    class_branches_.emplace_back(std::cref(
        add<HeadBranch>(fmt::format("model.22.cv3.{}", level),
                        HeadBranch::Size{inputs, class_width, config_.classes},
                        initial_class_bias(config_.classes, kFinestStride << level), random)));
    ++level;
  }
}

std::vector<HeadOutput> YoloV8::operator()(Pass& pass, const Tensor& images) const {
  const Shape shape = images.shape();
  require(shape.h % kCoarsestStride == 0 && shape.w % kCoarsestStride == 0,
          "yolov8: the sides of {} are not multiples of {}", to_string(shape), kCoarsestStride);
  Tape& tape = pass.tape();
  const auto run = [&](std::initializer_list<int> layers, Activation value) {
    for (const int layer : layers) value = layers_.at(layer)(pass, value);
    return value;
  };

  const Activation backbone8 = run({0, 1, 2, 3, 4}, {.raw = images});
  const Activation backbone16 = run({5, 6}, backbone8);
  const Activation backbone32 = run({7, 8, 9}, backbone16);

  const Activation downward16 = run({12}, concat(tape, {upsample(tape, backbone32), backbone16}));
  const Activation neck8 = run({15}, concat(tape, {upsample(tape, downward16), backbone8}));
  const Activation neck16 = run({18}, concat(tape, {run({16}, neck8), downward16}));
  const Activation neck32 = run({21}, concat(tape, {run({19}, neck16), backbone32}));

  std::vector<HeadOutput> head;
  for (const Activation& features : {neck8, neck16, neck32}) {
    const size_t level = head.size();
    head.push_back({.box_logits = box_branches_[level](pass, features),
                    .class_logits = class_branches_[level](pass, features),
                    .stride = kFinestStride << level});
  }
  return head;
}

StateDict YoloV8::constants() {
  HostTensor bins{.dims = {1, kDistanceBins, 1, 1}, .values = std::vector<float>(kDistanceBins)};
  std::iota(bins.values.begin(), bins.values.end(), 0.0F);
  return {{"model.22.dfl.conv.weight", bins}};
}

int64_t YoloV8::count_parameters() { return rankfold::count_parameters(*this) + kDistanceBins; }

}  // namespace rankfold
