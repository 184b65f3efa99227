#include "reference/yolov8.h"

namespace rankfold::reference {
namespace {

class Net {
 public:
  Net(Graph& graph, const NamedValues& parameters) : graph_(graph), parameters_(parameters) {}

  Value conv(const std::string& name, const Value& input, int stride = 1) {
    const Value& weight = at(name + ".conv.weight");
    const Value raw =
        graph_.conv(input, weight, ConvGeometry::square(weight->value.shape.h, stride));
    return graph_.batch_norm(raw, at(name + ".bn.weight"), at(name + ".bn.bias"),
                             Nonlinearity::kSilu);
  }

  Value c2f(const std::string& name, const Value& input, bool is_residual) {
    const Value both = conv(name + ".cv1", input);
    const int half = both->value.shape.c / 2;
    std::vector<Value> parts{graph_.slice(both, {0, half}), graph_.slice(both, {half, 2 * half})};
    for (int index = 0;; ++index) {
      const std::string unit = name + ".m." + std::to_string(index);
      if (!parameters_.contains("model." + unit + ".cv1.bn.weight")) break;
      const Value output = conv(unit + ".cv2", conv(unit + ".cv1", parts.back()));
      parts.push_back(is_residual ? graph_.add(output, parts.back()) : output);
    }
    return conv(name + ".cv2", graph_.concat(parts));
  }

  Value sppf(const std::string& name, const Value& input) {
    std::vector<Value> parts{conv(name + ".cv1", input)};
    for (int pool = 0; pool < 3; ++pool) {
      parts.push_back(graph_.max_pool(parts.back(), ConvGeometry::square(5)));
    }
    return conv(name + ".cv2", graph_.concat(parts));
  }

  Value branch(const std::string& name, const Value& input) {
    const Value features = conv(name + ".1", conv(name + ".0", input));
    return graph_.add(graph_.conv(features, at(name + ".2.weight"), {}), at(name + ".2.bias"));
  }

 private:
  const Value& at(const std::string& name) const { return parameters_.at("model." + name); }

  Graph& graph_;
  const NamedValues& parameters_;
};

}  // namespace

std::vector<std::pair<Value, Value>> yolov8(Graph& graph, const NamedValues& parameters,
                                            const Value& images) {
  Net net(graph, parameters);
  const Value x2 = net.c2f("2", net.conv("1", net.conv("0", images, 2), 2), true);
  const Value x4 = net.c2f("4", net.conv("3", x2, 2), true);
  const Value x6 = net.c2f("6", net.conv("5", x4, 2), true);
  const Value x9 = net.sppf("9", net.c2f("8", net.conv("7", x6, 2), true));
  const Value x12 = net.c2f("12", graph.concat({graph.upsample(x9), x6}), false);
  const Value x15 = net.c2f("15", graph.concat({graph.upsample(x12), x4}), false);
  const Value x18 = net.c2f("18", graph.concat({net.conv("16", x15, 2), x12}), false);
  const Value x21 = net.c2f("21", graph.concat({net.conv("19", x18, 2), x9}), false);
  return {{net.branch("22.cv2.0", x15), net.branch("22.cv3.0", x15)},
          {net.branch("22.cv2.1", x18), net.branch("22.cv3.1", x18)},
          {net.branch("22.cv2.2", x21), net.branch("22.cv3.2", x21)}};
}

}  // namespace rankfold::reference
