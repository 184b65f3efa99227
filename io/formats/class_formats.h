// The layouts that `open_class_dataset` knows. Each returns nothing if `path` is not of its kind.
#pragma once

#include <optional>

#include "io/class_dataset.h"

namespace rankfold {

/// The folder of the batches, or its parent.
std::optional<ClassDataset> open_cifar_folder(const std::filesystem::path& path);
/// The archive, or a folder that holds it.
std::optional<ClassDataset> open_cifar_archive(const std::filesystem::path& path);
std::optional<ClassDataset> open_class_folders(const std::filesystem::path& path);

}  // namespace rankfold
