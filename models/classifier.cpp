#include "models/classifier.h"

#include <fmt/format.h>

#include <cmath>

#include "core/error.h"
#include "layers/state.h"

namespace rankfold {
namespace {

struct Architecture {
  const char* name;
  std::unique_ptr<ClassifierNet> (*make)(int classes, const Random& random);
  /// A tensor that none of the later ones has.
  const char* hallmark;
  const char* head_bias;
};

constexpr Architecture kArchitectures[] = {
    {"vgg16", make_vgg16, "features.41.weight", "classifier.bias"},
    {"resnet50", make_resnet50, "layer1.0.bn3.weight", "fc.bias"},
    {"resnet18", make_resnet18, "layer1.0.bn2.weight", "fc.bias"},
    {"densenet121", make_densenet121, "features.norm5.weight", "classifier.bias"}};

}  // namespace

std::vector<std::string> ClassifierNet::names() {
  std::vector<std::string> all;
  for (const Architecture& architecture : kArchitectures) all.emplace_back(architecture.name);
  return all;
}

std::unique_ptr<ClassifierNet> ClassifierNet::named(std::string_view name, int classes,
                                                    const Random& random) {
  const Architecture* found = std::ranges::find(kArchitectures, name, &Architecture::name);
  require_input(found != std::end(kArchitectures), "unknown model '{}'; choose from {}", name,
                fmt::join(names(), ", "));
  require_input(0 < classes && classes <= kMostClasses,
                "there are {} classes; the limits are 1 and {}", classes, kMostClasses);
  std::unique_ptr<ClassifierNet> net = found->make(classes, random);
  net->name_ = name;
  return net;
}

std::unique_ptr<ClassifierNet> ClassifierNet::like(const StateDict& state) {
  for (const Architecture& architecture : kArchitectures) {
    const auto bias = state.find(architecture.head_bias);
    if (bias == state.end() || !state.contains(architecture.hallmark)) continue;
    return named(architecture.name, static_cast<int>(bias->second.values.size()), Random(0));
  }
  return nullptr;
}

int64_t ClassifierNet::count_parameters() {
  int64_t count = rankfold::count_parameters(*this);
  for (const auto& [name, tensor] : constants()) count += std::ssize(tensor.values);
  return count;
}

ConvSpec ClassifierNet::conv_spec(std::string name, std::string norm_name, int inputs, int outputs,
                                  ConvGeometry geometry, Nonlinearity nonlinearity) {
  return {.inputs = inputs,
          .outputs = outputs,
          .geometry = geometry,
          .nonlinearity = norm_name.empty() ? Nonlinearity::kNone : nonlinearity,
          .name = std::move(name),
          .norm_name = std::move(norm_name),
          .norm_epsilon = kNormEpsilon,
          .has_bias = false,
          .weight_deviation = std::sqrt(2.0F / static_cast<float>(outputs * geometry.taps())),
          .stays_dense = inputs == 3};
}

Conv& ClassifierNet::add_head(std::string name, int inputs, int classes, float deviation,
                              const Random& random) {
  Conv& head = add<Conv>(ConvSpec{.inputs = inputs,
                                  .outputs = classes,
                                  .name = std::move(name),
                                  .is_linear = true,
                                  .weight_deviation = deviation,
                                  .stays_dense = true},
                         random);
  head_ = &head;
  return head;
}

}  // namespace rankfold
