// Detection data sets, as they were downloaded. Nothing is ever written into one.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "io/image.h"
#include "kernels/labels.h"

namespace rankfold {

/// A row or a picture that was changed or left out, for the tools to print.
struct Problem {
  std::filesystem::path path;
  /// From 1; 0 where the whole file is meant.
  int line = 0;
  std::string message;
};

/// "path:line: message"
std::string to_string(const Problem& problem);

Problem picture_left_out(const std::filesystem::path& picture, std::string_view cause);

struct Sample {
  std::filesystem::path picture;
  /// Of the upright picture.
  ImageSize size;
  /// In the upright picture's pixels, within it, and not empty.
  std::vector<Label> labels;
};

struct Split {
  /// Sorted by path; never empty.
  std::vector<Sample> samples;
  std::vector<Problem> problems;

  /// Pictures that count as background, for either reason.
  int missing_label_files = 0;
  int empty_label_files = 0;
  /// Pictures that an EXIF orientation turns or mirrors.
  int reoriented_pictures = 0;
  /// Rows that the data set itself marks as not to be learnt, such as VisDrone's ignored regions.
  int ignored_rows = 0;

  int64_t box_count() const;
};

/// A split whose pictures have all been left out is an InputError.
void require_pictures(const Split& split);

/// One line of counts, such as "128 pictures, 929 boxes; 2 without a label file".
std::string summary_of(const Split& split);

enum class SplitName : uint8_t { kTrain, kVal, kTest };

/// "train", "val" or "test"
const char* name_of(SplitName split);

struct DetectionDataset {
  /// The folder or the YAML file.
  std::filesystem::path path;
  std::vector<std::string> class_names;
  /// Each format supplies these. Nothing of a split is touched before it is asked for.
  std::map<SplitName, std::function<Split()>> readers;

  bool has(SplitName split) const { return readers.contains(split); }

  /// Reads the labels and the pictures' headers. A fault that would make training on the rest
  /// wrong, or a split that does not exist, is an InputError.
  Split read(SplitName split) const;
};

/// Recognises a data.yaml file, a folder that holds one, or a folder of VisDrone splits.
DetectionDataset open_dataset(const std::filesystem::path& path);

}  // namespace rankfold
