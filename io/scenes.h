// Generated aerial scenes with exact boxes, so that the detector can be tried without a download.
#pragma once

#include <cstdint>
#include <filesystem>

namespace rankfold {

struct SceneOptions {
  int train_count = 1000;
  int val_count = 100;
  /// The side of each picture. Objects span a tenth to a quarter of it.
  int size = 160;
  uint64_t seed = 0;
};

/// Writes data.yaml, images/{train,val} and labels/{train,val} into a folder that is new or empty,
/// and returns the path of data.yaml. The classes are car, boat, plane and silo. A scene depends
/// on the seed, its split and its index alone: `size` only sets how finely it is drawn.
std::filesystem::path write_scenes(const std::filesystem::path& folder,
                                   const SceneOptions& options);

}  // namespace rankfold
