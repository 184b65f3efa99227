// The rules that hold for the labels of every format. A format only finds and parses them.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "io/dataset.h"

namespace rankfold {

inline constexpr int kMostLabelsPerPicture = 100'000;

/// A row as its file states it, before any check.
struct LabelRow {
  int line = 0;
  /// In the upright picture's pixels.
  Box box;
  int class_id = 0;
  /// Whether the data set marks it as not to be learnt.
  bool is_ignored = false;
};

/// For data sets with one label file for each picture.
struct LabelFormat {
  int class_count = 0;
  std::function<std::filesystem::path(const std::filesystem::path& picture)> file_of;
  std::function<std::vector<LabelRow>(const std::filesystem::path& file, ImageSize picture)> parse;
};

/// Reads the pictures' headers and labels in parallel. `pictures` is sorted and not empty.
Split scan_split(std::span<const std::filesystem::path> pictures, const LabelFormat& format);

/// What a folder holds, sorted, without hidden names.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);

/// The numbers on one line of a label file, each checked as it is taken.
class NumberRow {
 public:
  /// `kComma` takes a spreadsheet's semicolons and tabs too.
  enum class Separator : uint8_t { kBlanks, kComma };

  /// Commas at the end of the line do not count. `file` must outlive the row.
  NumberRow(const std::filesystem::path& file, int line, std::string_view text,
            Separator separator);

  std::span<const double> values() const { return values_; }

  /// A whole number, which may be written as 1.0. `meaning` names it if it is none.
  int whole_number(int index, std::string_view meaning) const;

  /// Throws an InputError that names the file and the line.
  [[noreturn]] void reject(std::string_view cause) const;

 private:
  const std::filesystem::path* file_;
  int line_;
  std::vector<double> values_;
};

}  // namespace rankfold
