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
constexpr const char* kDetectorArchitecture = "yolov8";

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

/// Restores the chains, and returns the class names.
std::vector<std::string> apply_description(Module& net, int classes, const json& description,
                                           const StateDict& state) {
  auto names = description.at("names").get<std::vector<std::string>>();
  require_input(std::ssize(names) == classes, "it names {} classes, but its head has {}",
                names.size(), classes);
  restore_chains(net, description.at("chains"), state);
  return names;
}

void load_all(Module& net, StateDict state, const StateDict& constants, const std::string& kind) {
  for (const auto& [name, tensor] : state) {
    require_input(std::ranges::all_of(tensor.values, [](float x) { return std::isfinite(x); }),
                  "{} has values that are not finite", name);
  }
  for (const std::string& name : load_matching(net, state)) {
    reject_input("not a {}: {} {}", kind, name,
                 state.contains(name) ? "has the wrong shape" : "is missing");
  }
  for (const Parameter* parameter : net.parameters()) state.erase(parameter->name);
  for (const auto& [name, tensor] : state) {
    const auto constant = constants.find(name);
    require_input(constant != constants.end() ? constant->second.dims == tensor.dims
                                              : name.ends_with(".num_batches_tracked"),
                  "not a {}: it has the extra tensor {}", kind, name);
  }
}

Detector to_detector(StateDict state, const json& description) {
  Detector detector{std::make_unique<YoloV8>(YoloV8Config::of_state(state), Random(0))};
  YoloV8& net = *detector.net;
  if (!description.is_null()) {
    detector.class_names = apply_description(net, net.config().classes, description, state);
    description.at("imgsz").get_to(detector.imgsz);
  }
  load_all(net, std::move(state), YoloV8::constants(), "YOLOv8 detector");
  return detector;
}

Classifier to_classifier(std::unique_ptr<ClassifierNet> fresh, StateDict state,
                         const json& description) {
  Classifier classifier{std::move(fresh)};
  ClassifierNet& net = *classifier.net;
  InputScale& scale = classifier.scale = Classifier::usual_scale(net.classes());
  if (!description.is_null()) {
    classifier.class_names = apply_description(net, net.classes(), description, state);
    description.at("mean").get_to(scale.mean);
    description.at("deviation").get_to(scale.deviation);
    require_input(std::ranges::min(scale.deviation) > 0, "its input's deviation is not positive");
  }
  net.adapt(state);
  load_all(net, std::move(state), net.constants(), net.name() + " in its CIFAR form");
  return classifier;
}

std::variant<Detector, Classifier> to_model(Safetensors file) {
  json description;
  if (const auto text = file.metadata.find(kDescriptionKey); text != file.metadata.end()) {
    description = json::parse(text->second);
    const auto version = description.at("format_version").get<int>();
    require_input(version <= kFormatVersion,
                  "its format version is {}, and this rankfold reads up to {}: upgrade it", version,
                  kFormatVersion);
  }
  std::unique_ptr<ClassifierNet> net = ClassifierNet::like(file.tensors);
  if (!description.is_null()) {
    const auto architecture = description.at("architecture").get<std::string>();
    require_input(architecture == (net ? net->name() : kDetectorArchitecture),
                  "it says that it holds a {}, which this rankfold does not find in it",
                  architecture);
  }
  if (!net) return to_detector(std::move(file.tensors), description);
  return to_classifier(std::move(net), std::move(file.tensors), description);
}

template <class Wanted>
Wanted load_only(const std::filesystem::path& path, const char* otherwise) {
  auto model = load_model(path);
  require_input(std::holds_alternative<Wanted>(model), "{}: {}", path.string(), otherwise);
  return std::get<Wanted>(std::move(model));
}

void save(const std::filesystem::path& path, Module& net, StateDict constants, json description) {
  description["format_version"] = kFormatVersion;
  description["chains"] = describe_chains(net);
  Safetensors file{.tensors = state_of(net)};
  file.tensors.merge(constants);
  file.metadata[kDescriptionKey] = description.dump(-1, ' ', true, json::error_handler_t::replace);
  write_safetensors(path, file);
}

std::vector<std::string> filled_up(std::vector<std::string> names, int classes) {
  while (std::ssize(names) < classes) names.push_back(fmt::format("class_{}", names.size()));
  return names;
}

}  // namespace

std::vector<std::string> Detector::display_names() const {
  return filled_up(class_names, net->config().classes);
}

std::vector<std::string> Classifier::display_names() const {
  return filled_up(class_names, net->classes());
}

InputScale Classifier::usual_scale(int classes) {
  if (classes == 100) return {{0.5071F, 0.4865F, 0.4409F}, {0.2673F, 0.2564F, 0.2762F}};
  return {{0.4914F, 0.4822F, 0.4465F}, {0.2023F, 0.1994F, 0.2010F}};
}

std::variant<Detector, Classifier> load_model(const std::filesystem::path& path) {
  Safetensors file = read_safetensors(path);
  try {
    return to_model(std::move(file));
  } catch (const InputError& error) {
    reject_input("{}: {}", path.string(), error.what());
  } catch (const json::exception& error) {
    reject_input("{}: its description is damaged: {}", path.string(), error.what());
  }
}

Detector load_detector(const std::filesystem::path& path) {
  return load_only<Detector>(path, "it holds a classifier, not a detector");
}

Classifier load_classifier(const std::filesystem::path& path) {
  return load_only<Classifier>(path, "it holds a detector, not a classifier");
}

void save_detector(const std::filesystem::path& path, const Detector& detector) {
  save(path, *detector.net, YoloV8::constants(),
       {{"architecture", kDetectorArchitecture},
        {"model", detector.net->config().name()},
        {"imgsz", detector.imgsz},
        {"names", detector.display_names()}});
}

void save_classifier(const std::filesystem::path& path, const Classifier& classifier) {
  save(path, *classifier.net, classifier.net->constants(),
       {{"architecture", classifier.net->name()},
        {"names", classifier.display_names()},
        {"mean", classifier.scale.mean},
        {"deviation", classifier.scale.deviation}});
}

}  // namespace rankfold
