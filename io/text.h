// Small operations on the text of label files, lists and file names.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankfold {

struct TextLine {
  /// From 1.
  int number = 0;
  std::string text;
};

/// The lines that are not blank, trimmed, whichever way they end, without a byte-order mark. A
/// file that is not UTF-8 or ASCII text, or is over 64 MB, is an InputError.
std::vector<TextLine> read_lines(const std::filesystem::path& file);
/// The same, of text in memory.
std::vector<TextLine> split_lines(std::string_view text);

inline constexpr std::string_view kBlanks = " \t";

std::string_view trim(std::string_view text, std::string_view letters = kBlanks);

/// The finite number that all of `text` spells.
std::optional<double> parse_number(std::string_view text);

/// Of ASCII letters only.
std::string lower_case(std::string text);

}  // namespace rankfold
