#include "io/formats/yolo_labels.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "io/text.h"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

// Tiling leaves boxes beside the picture, but none twice its size or this many pictures away: such
// numbers are pixels.
constexpr double kMostSide = 2;
constexpr double kMostDistance = 16;

/// In fractions of the picture.
struct Extent {
  double low = 0;
  double high = 0;

  bool is_plausible() const {
    return high - low <= kMostSide && low >= -kMostDistance && high <= kMostDistance;
  }
};

/// Along x for `axis` 0 and along y for 1.
Extent extent_of(std::span<const double> coordinates, size_t axis) {
  if (coordinates.size() == 4) {
    const double half = coordinates[axis + 2] / 2;
    return {coordinates[axis] - half, coordinates[axis] + half};
  }
  Extent extent{coordinates[axis], coordinates[axis]};
  for (size_t index = axis; index < coordinates.size(); index += 2) {
    extent = {std::min(extent.low, coordinates[index]), std::max(extent.high, coordinates[index])};
  }
  return extent;
}

LabelRow parse_row(const fs::path& file, const TextLine& line, ImageSize picture) {
  const NumberRow row(file, line.number, line.text, NumberRow::Separator::kBlanks);
  const size_t count = row.values().size();
  if (count < 5 || count % 2 == 0) {
    row.reject(fmt::format(
        "{} numbers, but a row is 'class cx cy w h', or a class and three or more 'x y' points",
        count));
  }
  const Extent x = extent_of(row.values().subspan(1), 0);
  const Extent y = extent_of(row.values().subspan(1), 1);
  if (x.high < x.low || y.high < y.low) row.reject("the width or the height is negative");
  if (!x.is_plausible() || !y.is_plausible()) {
    row.reject("these look like pixels; divide them by the picture's width and height");
  }
  return {
      .line = line.number,
      .box = {static_cast<float>(x.low * picture.width), static_cast<float>(y.low * picture.height),
              static_cast<float>(x.high * picture.width),
              static_cast<float>(y.high * picture.height)},
      .class_id = row.whole_number(0, "class id")};
}

std::vector<LabelRow> parse_file(const fs::path& file, ImageSize picture) {
  std::vector<LabelRow> rows;
  for (const TextLine& line : read_lines(file)) rows.push_back(parse_row(file, line, picture));
  return rows;
}

/// The last folder called images becomes labels; without one, the file lies beside the picture.
fs::path file_of(const fs::path& picture) {
  constexpr std::string_view kImages = "/images/";
  std::string path = picture.string();
  const size_t last = path.rfind(kImages);
  if (last != std::string::npos) path.replace(last, kImages.size(), "/labels/");
  return fs::path(path).replace_extension(".txt");
}

}  // namespace

LabelFormat yolo_label_format(int class_count) { return {class_count, file_of, parse_file}; }

}  // namespace rankfold
