// Float64 steps of PyTorch's models. RANKFOLD_GOLDEN names a folder that has a folder for each
// step, with the files that docs/testing.md describes.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>

#include "core/host_tensor.h"
#include "layers/module.h"
#include "support/arrays.h"
#include "support/devices.h"

namespace rankfold::test {

inline Array flat(const auto& values) {
  Array array({.c = static_cast<int>(values.size())});
  std::ranges::copy(values, array.values.begin());
  return array;
}

inline Array to_nhwc(const HostTensor& tensor) {
  if (tensor.dims.size() != 4) return flat(tensor.values);
  const std::vector<int> dims(tensor.dims.begin(), tensor.dims.end());
  Array array({dims[0], dims[2], dims[3], dims[1]});
  const int area = dims[2] * dims[3];
  for (int index = 0; index < std::ssize(tensor.values); ++index) {
    array(index / area / dims[1], 0, index % area, index / area % dims[1]) = tensor.values[index];
  }
  return array;
}

inline double median(std::vector<double> values) {
  if (values.empty()) return NAN;
  std::ranges::sort(values);
  return values[values.size() / 2];
}

struct Errors {
  double output = 0;
  double loss = 0;
  double statistics = 0;
  double median_gradient = 0;
  double worst_gradient = 0;

  /// `gradients` holds the batch's statistics in the place of the running ones'.
  void add_parameters(Module& net, const std::map<std::string, Array>& gradients,
                      const StateDict& golden, double statistic_momentum) {
    std::vector<double> of_gradients;
    for (const Parameter* parameter : net.parameters()) {
      Array ours = flat(gradients.at(parameter->name).values);
      const bool is_statistic = parameter->role == Role::kStatistic;
      for (size_t index = 0; is_statistic && index < ours.values.size(); ++index) {
        ours.values[index] =
            std::lerp(parameter->values[index], ours.values[index], statistic_momentum);
      }
      const double error = relative_error(
          ours,
          flat(to_nhwc(golden.at((is_statistic ? "after." : "grad.") + parameter->name)).values));
      EXPECT_TRUE(std::isfinite(error)) << parameter->name;
      if (is_statistic) {
        statistics = std::max(statistics, error);
      } else {
        of_gradients.push_back(error);
      }
    }
    median_gradient = median(of_gradients);
    worst_gradient = std::ranges::max(of_gradients);
  }

  void print(const std::string& title) const {
    fmt::print(
        "{}: output {:.2g}, loss {:.2g}, statistics {:.2g}, gradients {:.2g} (median {:.2g})\n",
        title, output, loss, statistics, worst_gradient, median_gradient);
  }
};

class GoldenTest : public DeviceTest {
 protected:
  /// The folders that have a step of that model.
  static std::vector<std::filesystem::path> steps_of(const std::string& model) {
    std::vector<std::filesystem::path> steps;
    for (const auto& entry : std::filesystem::directory_iterator(std::getenv("RANKFOLD_GOLDEN"))) {
      if (exists(entry.path() / (model + ".step.safetensors"))) steps.push_back(entry);
    }
    std::ranges::sort(steps);
    EXPECT_FALSE(steps.empty()) << "RANKFOLD_GOLDEN has no step of " << model;
    return steps;
  }

  void SetUp() override {
    if (std::getenv("RANKFOLD_GOLDEN") == nullptr) GTEST_SKIP() << "RANKFOLD_GOLDEN is not set";
    DeviceTest::SetUp();
  }
};

}  // namespace rankfold::test
