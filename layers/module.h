// Modules: the structure of a network and the names of its parameters.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "core/view.h"

namespace rankfold {

/// Decides how the optimizer treats a parameter.
enum class Role : uint8_t {
  /// A convolution's weight.
  kKernel,
  /// A weight of one link of a factorised convolution.
  kFactor,
  kNormScale,
  kBias,
  /// A running mean or variance. Its gradient's place holds the latest batch's statistic.
  kStatistic,
};
inline constexpr int kRoles = 5;

struct Parameter {
  /// As in a checkpoint.
  std::string name;
  Role role = Role::kKernel;
  /// {outputs, height, width, inputs} for kernels and factors; {1, 1, 1, channels} otherwise.
  Shape shape;
  /// The host's copy, from which `Weights` start.
  std::vector<float> values;
  /// For a linear layer's weight, which checkpoints hold without its height and width of 1.
  bool is_matrix = false;

  static Parameter column(std::string name, Role role, int channels, float value) {
    return {std::move(name), role, {.c = channels}, std::vector<float>(channels, value)};
  }

  bool is_weight() const { return role == Role::kKernel || role == Role::kFactor; }
};

/// Holds no device state, so one module serves the live weights and their average alike.
class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  /// Of this module and all below it, in order of construction.
  std::vector<Parameter*> parameters();

  /// Likewise, this module and all below it that are a `T`.
  template <class T>
  std::vector<T*> all() {
    std::vector<T*> found;
    if (auto* self = dynamic_cast<T*>(this)) found.push_back(self);
    for (const auto& child : children_) {
      std::ranges::copy(child->all<T>(), std::back_inserter(found));
    }
    return found;
  }

 protected:
  /// Constructs a part of this module.
  template <class Child, class... Arguments>
  Child& add(Arguments&&... arguments) {
    auto child = std::make_unique<Child>(std::forward<Arguments>(arguments)...);
    Child& added = *child;
    children_.push_back(std::move(child));
    return added;
  }

  virtual std::vector<Parameter*> own_parameters() { return {}; }

 private:
  std::vector<std::unique_ptr<Module>> children_;
};

}  // namespace rankfold
