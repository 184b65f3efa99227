// Compares optimizers on a test problem, through the same fused step that trains the models.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "train/landscape_problems.h"

namespace rankfold::landscape {

inline constexpr int kMostSteps = 100000;

struct Request {
  std::string function;
  /// With none, all the element-wise ones.
  std::vector<std::string> optimizers;
  /// Each is KEY=VALUE, for those optimizers that have the option. Setting lr ends the search for
  /// the best rate.
  std::vector<std::string> options;
  /// By default, the protocol's.
  std::optional<int> steps;
  /// The host supplies each gradient, so a GPU would mostly wait.
  std::string device = "cpu";
  std::filesystem::path out;
};

struct Comparison {
  const Problem* problem = nullptr;
  int steps = 0;
  std::vector<std::string> options;
  /// For each optimizer, that of its best rate.
  std::vector<Trial> trials;
};

/// Throws `InputError` before any step if the request is faulty. Writes nothing.
Comparison compare(const Request& request);

/// Writes paths.csv and the picture into a new or empty folder, and returns that.
std::filesystem::path save(const Comparison& comparison, const std::filesystem::path& requested);

}  // namespace rankfold::landscape
