// VisDrone2019-DET as downloaded: VisDrone2019-DET-{train,val,test-dev}/{images,annotations}.
#include "core/error.h"
#include "io/formats/formats.h"
#include "io/formats/scan.h"
#include "io/text.h"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

/// Categories 1 to 10. Category 0 is an ignored region and 11 is "others"; neither is scored.
constexpr const char* kClassNames[] = {"pedestrian", "people",   "bicycle",         "car", "van",
                                       "truck",      "tricycle", "awning-tricycle", "bus", "motor"};
constexpr int kClassCount = std::size(kClassNames);

constexpr std::pair<std::string_view, SplitName> kFolderEndings[] = {
    {"det-train", SplitName::kTrain},
    {"det-val", SplitName::kVal},
    {"det-test-dev", SplitName::kTest}};

LabelRow parse_row(const fs::path& file, const TextLine& line) {
  const NumberRow row(file, line.number, line.text, NumberRow::Separator::kComma);
  const std::span<const double> values = row.values();
  if (values.size() != 8) {
    row.reject(fmt::format(
        "{} numbers, but a row is left,top,width,height,score,category,truncation,occlusion",
        values.size()));
  }
  const int category = row.whole_number(5, "category");
  if (category < 0 || category > kClassCount + 1) {
    row.reject(fmt::format("there is no category {}; VisDrone has 0 to 11", category));
  }
  if (values[2] < 0 || values[3] < 0) row.reject("the width or the height is negative");
  return {
      .line = line.number,
      .box = {static_cast<float>(values[0]), static_cast<float>(values[1]),
              static_cast<float>(values[0] + values[2]), static_cast<float>(values[1] + values[3])},
      .class_id = category - 1,
      .is_ignored = values[4] == 0 || category == 0 || category > kClassCount};
}

std::vector<LabelRow> parse_file(const fs::path& file, ImageSize /*picture*/) {
  std::vector<LabelRow> rows;
  for (const TextLine& line : read_lines(file)) {
    if (!trim(line.text, ", \t").empty()) rows.push_back(parse_row(file, line));
  }
  return rows;
}

Split read_split(const fs::path& folder) {
  const std::vector<fs::path> pictures = list_images(folder / "images");
  require_input(!pictures.empty(), "{}: there are no pictures here", (folder / "images").string());
  const auto file_of = [&](const fs::path& picture) {
    return (folder / "annotations" / picture.filename()).replace_extension(".txt");
  };
  return scan_split(pictures, {kClassCount, file_of, parse_file});
}

}  // namespace

std::optional<DetectionDataset> open_visdrone(const fs::path& path) {
  if (!fs::is_directory(path)) return std::nullopt;
  DetectionDataset dataset{path, {std::begin(kClassNames), std::end(kClassNames)}};
  for (fs::path folder : list_folder(path)) {
    for (const auto& [ending, split] : kFolderEndings) {
      if (!lower_case(folder.filename().string()).ends_with(ending)) continue;
      // Unpacking an archive into a folder of its own name doubles the name.
      if (fs::is_directory(folder / folder.filename())) folder /= folder.filename();
      if (!fs::is_directory(folder / "images")) continue;
      require_input(!dataset.has(split), "{}: more than one folder could be the {} split",
                    path.string(), name_of(split));
      dataset.readers[split] = [folder] { return read_split(folder); };
    }
  }
  if (dataset.readers.empty()) return std::nullopt;
  return dataset;
}

}  // namespace rankfold
