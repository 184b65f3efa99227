// The layouts that `open_dataset` knows. Each returns nothing if `path` is not of its kind.
#pragma once

#include <optional>

#include "io/dataset.h"

namespace rankfold {

std::optional<DetectionDataset> open_visdrone(const std::filesystem::path& path);
std::optional<DetectionDataset> open_data_yaml(const std::filesystem::path& path);

}  // namespace rankfold
