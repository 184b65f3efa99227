#include "io/text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/error.h"
#include "io/files.h"

namespace rankfold {
namespace {

// Holds a list of half a million pictures.
constexpr uintmax_t kMostTextBytes = uintmax_t{64} << 20U;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

std::vector<TextLine> read_lines(const std::filesystem::path& file) {
  const std::string content = read_file(file, kMostTextBytes);
  require_input(content.find('\0') == std::string::npos,
                "{}: not plain text; if it is UTF-16, save it as UTF-8", file.string());
  return split_lines(content);
}

std::vector<TextLine> split_lines(std::string_view text) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<TextLine> lines;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    if (!trim(line).empty()) lines.push_back({number, std::string(trim(line))});
    text.remove_prefix(line.size());
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
  }
  return lines;
}

std::string_view trim(std::string_view text, std::string_view letters) {
  const size_t first = text.find_first_not_of(letters);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(letters) + 1 - first);
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

}  // namespace rankfold
