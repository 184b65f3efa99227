#include "io/checkpoint.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "io/safetensors.h"
#include "layers/conv.h"
#include "layers/state.h"

namespace rankfold {
namespace {

using nlohmann::json;

constexpr const char* kDescriptionKey = "rankfold";
constexpr int kFormatVersion = 1;
constexpr const char* kArchitecture = "yolov8";

json to_pair(Extent extent) { return {extent.h, extent.w}; }
Extent to_extent(const json& pair) { return {pair.at(0).get<int>(), pair.at(1).get<int>()}; }

/// The links' shapes are left to their tensors.
json describe_chains(Module& module) {
  json chains = json::object();
  for (const Conv* conv : module.all<Conv>()) {
    if (!conv->is_factorised()) continue;
    json links = json::array();
    for (const Link& link : conv->links()) {
      links.push_back({{"stride", to_pair(link.geometry.stride)},
                       {"padding", to_pair(link.geometry.padding)},
                       {"depthwise", link.depthwise}});
    }
    chains[conv->spec().name] = {{"scheme", conv->scheme()}, {"links", links}};
  }
  return chains;
}

Shape shape_of_factor(const StateDict& state, const std::string& name) {
  const auto found = state.find(name);
  require_input(
      found != state.end() && found->second.dims.size() == 4 && !found->second.values.empty(),
      "the factor {} is missing or is not a convolution's weight", name);
  const std::vector<int> dims(found->second.dims.begin(), found->second.dims.end());
  return {dims[0], dims[2], dims[3], dims[1]};
}

void restore_chains(Module& module, const json& chains, const StateDict& state) {
  for (Conv* conv : module.all<Conv>()) {
    const auto chain = chains.find(conv->spec().name);
    if (chain == chains.end()) continue;
    std::vector<Link> links;
    for (const json& link : chain->at("links")) {
      const Shape shape = shape_of_factor(state, conv->factor_name(links.size()));
      links.push_back({.geometry = {.kernel = {shape.h, shape.w},
                                    .stride = to_extent(link.at("stride")),
                                    .padding = to_extent(link.at("padding"))},
                       .depthwise = link.at("depthwise").get<bool>(),
                       .weight = {.shape = shape}});
    }
    require_input(conv->can_take(links), "the links of {} do not fit together", conv->spec().name);
    conv->set_links(chain->at("scheme").get<std::string>(), std::move(links));
  }
}

void apply_description(Detector& detector, const json& description, const StateDict& state) {
  description.at("names").get_to(detector.class_names);
  description.at("imgsz").get_to(detector.imgsz);
  require_input(std::ssize(detector.class_names) == detector.net->config().classes,
                "it names {} classes, but its head has {}", detector.class_names.size(),
                detector.net->config().classes);
  restore_chains(*detector.net, description.at("chains"), state);
}

void load_all(YoloV8& net, StateDict state) {
  for (const auto& [name, tensor] : state) {
    require_input(std::ranges::all_of(tensor.values, [](float x) { return std::isfinite(x); }),
                  "{} has values that are not finite", name);
  }
  for (const std::string& name : load_matching(net, state)) {
    reject_input("not a YOLOv8 detector: {} {}", name,
                 state.contains(name) ? "has the wrong shape" : "is missing");
  }
  for (const Parameter* parameter : net.parameters()) state.erase(parameter->name);
  for (const auto& [name, tensor] : YoloV8::constants()) state.erase(name);
  for (const auto& [name, tensor] : state) {
    require_input(name.ends_with(".num_batches_tracked"),
                  "not a YOLOv8 detector: it has the extra tensor {}", name);
  }
}

Detector to_detector(Safetensors file) {
  json description;
  if (const auto text = file.metadata.find(kDescriptionKey); text != file.metadata.end()) {
    description = json::parse(text->second);
    const auto version = description.at("format_version").get<int>();
    require_input(version <= kFormatVersion,
                  "its format version is {}, and this rankfold reads up to {}: upgrade it", version,
                  kFormatVersion);
    const auto architecture = description.at("architecture").get<std::string>();
    require_input(architecture == kArchitecture, "it holds a {}, not a detector", architecture);
  }
  Detector detector{std::make_unique<YoloV8>(YoloV8Config::of_state(file.tensors), Random(0))};
  if (!description.is_null()) apply_description(detector, description, file.tensors);
  load_all(*detector.net, std::move(file.tensors));
  return detector;
}

}  // namespace

std::vector<std::string> Detector::display_names() const {
  std::vector<std::string> names = class_names;
  while (std::ssize(names) < net->config().classes) {
    names.push_back(fmt::format("class_{}", names.size()));
  }
  return names;
}

Detector load_detector(const std::filesystem::path& path) {
  Safetensors file = read_safetensors(path);
  try {
    return to_detector(std::move(file));
  } catch (const InputError& error) {
    reject_input("{}: {}", path.string(), error.what());
  } catch (const json::exception& error) {
    reject_input("{}: its description is damaged: {}", path.string(), error.what());
  }
}

void save_detector(const std::filesystem::path& path, const Detector& detector) {
  const json description{
      {"format_version", kFormatVersion},       {"architecture", kArchitecture},
      {"model", detector.net->config().name()}, {"imgsz", detector.imgsz},
      {"names", detector.display_names()},      {"chains", describe_chains(*detector.net)}};
  Safetensors file{.tensors = state_of(*detector.net)};
  file.tensors.merge(YoloV8::constants());
  file.metadata[kDescriptionKey] = description.dump(-1, ' ', true, json::error_handler_t::replace);
  write_safetensors(path, file);
}

}  // namespace rankfold
