// The layouts that `open_dataset` knows. Each returns nothing if `path` is not of its kind.
#pragma once

#include <optional>

#include "io/dataset.h"

namespace rankfold {

inline constexpr int kMostClasses = 10'000;

/// Throws an InputError, for such things as a folder that may not be read.
[[noreturn]] void reject_unreachable(const std::filesystem::filesystem_error& error);

std::optional<DetectionDataset> open_visdrone(const std::filesystem::path& path);
std::optional<DetectionDataset> open_data_yaml(const std::filesystem::path& path);

}  // namespace rankfold
