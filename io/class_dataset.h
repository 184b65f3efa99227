// Classification data sets: small square pictures with one class each. docs/data.md has the
// formats.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "io/dataset.h"
#include "io/image.h"

namespace rankfold {

struct LabelledPictures {
  static constexpr int kSide = 32;
  static constexpr int kBytes = kSide * kSide * Image::kChannels;

  /// `kBytes` for each picture: rows of RGB pixels.
  std::vector<uint8_t> pixels;
  std::vector<int32_t> labels;

  int size() const { return static_cast<int>(labels.size()); }
};

struct ClassDataset {
  std::vector<std::string> class_names;
  LabelledPictures train;
  /// Empty if the set has only one split.
  LabelledPictures test;
  /// Pictures that were left out, and why.
  std::vector<Problem> problems;
};

/// Recognises CIFAR-10 and CIFAR-100, binary or pickled, unpacked or archived, and folders of
/// pictures by class. Throws `InputError`, naming the file, for anything wrong.
ClassDataset open_class_dataset(const std::filesystem::path& path);

/// The central square, resized to `LabelledPictures::kSide`: `kBytes` bytes.
std::vector<uint8_t> to_class_input(const Image& picture);

/// Moves that share of each class's pictures, chosen by `seed`, to the result. Both parts keep
/// their order. Throws `InputError` if either would be empty.
LabelledPictures hold_out(LabelledPictures& pictures, double share, uint64_t seed);

}  // namespace rankfold
