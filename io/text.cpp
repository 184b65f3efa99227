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
  std::error_code unreadable;  // read_file says why
  const uintmax_t bytes = std::filesystem::file_size(file, unreadable);
  require_input(unreadable || bytes <= kMostTextBytes, "{}: {} MB exceed the limit of {} MB",
                file.string(), bytes >> 20U, kMostTextBytes >> 20U);
  const std::string content = read_file(file);
  require_input(content.find('\0') == std::string::npos,
                "{}: not plain text; if it is UTF-16, save it as UTF-8", file.string());

  std::string_view rest = content;
  if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  std::vector<TextLine> lines;
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    if (!trim(line).empty()) lines.push_back({number, std::string(trim(line))});
    rest.remove_prefix(line.size());
    if (rest.starts_with('\r')) rest.remove_prefix(1);
    if (rest.starts_with('\n')) rest.remove_prefix(1);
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
