#include "models/yolov8_config.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace rankfold {
namespace {

struct Scale {
  std::string_view name;
  double depth;
  double width;
  int widest;
};

constexpr Scale kScales[] = {{"yolov8n", 0.33, 0.25, 1024},
                             {"yolov8s", 0.33, 0.50, 1024},
                             {"yolov8m", 0.67, 0.75, 768},
                             {"yolov8l", 1.00, 1.00, 512},
                             {"yolov8x", 1.00, 1.25, 512}};

constexpr std::pair<int, YoloV8Config::Layer> kNominalLayers[] = {
    {0, {64}},     {1, {128}},     {2, {128, 3}},  {3, {256}},     {4, {256, 6}},  {5, {512}},
    {6, {512, 6}}, {7, {1024}},    {8, {1024, 3}}, {9, {1024}},    {12, {512, 3}}, {15, {256, 3}},
    {16, {256}},   {18, {512, 3}}, {19, {512}},    {21, {1024, 3}}};

// Several times yolov8x's. A file could otherwise ask for gigabytes with a few short tensors.
constexpr int kMostChannels = 2048;
constexpr int kMostUnits = 24;
constexpr int kMostClasses = 100000;

int length_of(const StateDict& state, const std::string& name, int least, int most) {
  const auto found = state.find(name);
  require_input(found != state.end() && found->second.dims.size() == 1,
                "not a YOLOv8 detector: there is no vector {}", name);
  const int64_t length = found->second.dims.front();
  require_input(least <= length && length <= most, "{} has {} values; the limits are {} and {}",
                name, length, least, most);
  return static_cast<int>(length);
}

}  // namespace

YoloV8Config YoloV8Config::named(std::string_view name, int classes) {
  const Scale* scale = std::ranges::find(kScales, name, &Scale::name);
  require_input(scale != std::end(kScales),
                "unknown model '{}'; use yolov8n, yolov8s, yolov8m, yolov8l or yolov8x", name);
  YoloV8Config config{.classes = classes};
  for (const auto& [number, nominal] : kNominalLayers) {
    const double width = std::min(nominal.width, scale->widest) * scale->width;
    const int units = std::max(1, static_cast<int>(std::lround(nominal.units * scale->depth)));
    config.layers[number] = {.width = 8 * static_cast<int>(std::ceil(width / 8)),
                             .units = nominal.units == 0 ? 0 : units};
  }
  return config;
}

YoloV8Config YoloV8Config::of_state(const StateDict& state) {
  YoloV8Config config{.classes = length_of(state, "model.22.cv3.0.2.bias", 1, kMostClasses)};
  for (const auto& [number, nominal] : kNominalLayers) {
    const bool is_block = nominal.units > 0 || number == 9;
    const std::string prefix = fmt::format("model.{}", number);
    Layer& layer = config.layers[number];
    layer.width =
        length_of(state, prefix + (is_block ? ".cv2.bn.weight" : ".bn.weight"), 2, kMostChannels);
    while (state.contains(fmt::format("{}.m.{}.cv1.bn.weight", prefix, layer.units))) ++layer.units;
    require_input(layer.units <= kMostUnits, "{} has {} units; the limit is {}", prefix,
                  layer.units, kMostUnits);
  }
  return config;
}

std::string YoloV8Config::name() const {
  for (const Scale& scale : kScales) {
    if (named(scale.name, classes).layers == layers) return std::string(scale.name);
  }
  return "yolov8-custom";
}

}  // namespace rankfold
