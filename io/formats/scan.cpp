#include "io/formats/scan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <tuple>

#include "core/error.h"
#include "io/parallel.h"
#include "io/text.h"
#include "kernels/math/augment.h"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

// A box that sticks out by less than this many pixels was only rounded, and is clipped quietly.
constexpr float kRoundingOverhang = 0.5F;
constexpr size_t kMostIdsShown = 20;

/// What one picture adds to its split.
struct PictureScan {
  std::optional<Sample> sample;
  std::vector<Problem> problems;
  bool is_reoriented = false;
  /// Empty if there is none.
  fs::path label_file;
  std::vector<LabelRow> rows;
};

/// The file, whichever way its extension is written.
fs::path find_label_file(fs::path file) {
  if (fs::exists(file)) return file;
  std::string extension = file.extension().string();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char letter) { return std::toupper(letter); });
  return fs::exists(file.replace_extension(extension)) ? file : fs::path();
}

float overhang(const Box& box, const Box& clipped) {
  return std::max(
      {clipped.x1 - box.x1, clipped.y1 - box.y1, box.x2 - clipped.x2, box.y2 - clipped.y2});
}

std::vector<Label> usable_labels(PictureScan& scan, ImageSize size) {
  const Box picture{0, 0, static_cast<float>(size.width), static_cast<float>(size.height)};
  std::vector<Label> labels;
  std::map<std::tuple<int, float, float, float, float>, int> first_lines;
  for (const LabelRow& row : scan.rows) {
    if (row.is_ignored) continue;
    const auto note = [&](std::string message) {
      scan.problems.push_back({scan.label_file, row.line, std::move(message)});
    };
    const Box& box = row.box;
    const Box clipped = math::clip(box, picture);
    const auto [earlier, is_new] =
        first_lines.try_emplace({row.class_id, box.x1, box.y1, box.x2, box.y2}, row.line);
    if (!is_new) {
      note(fmt::format("left out: it repeats line {}", earlier->second));
    } else if (!(box.width() > 0 && box.height() > 0)) {
      note("left out: the box has no area");
    } else if (clipped.area() == 0) {
      note("left out: the box lies outside the picture");
    } else {
      if (overhang(box, clipped) >= kRoundingOverhang) {
        note(fmt::format("clipped: the box reaches {:.1f} pixels outside the picture",
                         overhang(box, clipped)));
      }
      labels.push_back({clipped, row.class_id});
    }
  }
  return labels;
}

PictureScan scan_picture(const fs::path& picture, const LabelFormat& format) {
  PictureScan scan;
  ImageHeader header;
  try {
    header = read_image_header(picture);
  } catch (const ImageError& error) {
    scan.problems.push_back(picture_left_out(picture, error.cause()));
    return scan;
  }
  scan.is_reoriented = header.is_reoriented;
  if (header.loses_depth) {
    scan.problems.push_back({picture, 0, "only the upper 8 of its 16 bits a channel are used"});
  }
  scan.label_file = find_label_file(format.file_of(picture));
  if (!scan.label_file.empty()) scan.rows = format.parse(scan.label_file, header.size);
  require_input(scan.rows.size() <= kMostLabelsPerPicture,
                "{}: {} labels exceed the limit of {} for a picture", scan.label_file.string(),
                scan.rows.size(), kMostLabelsPerPicture);
  scan.sample = Sample{picture, header.size, usable_labels(scan, header.size)};
  return scan;
}

void check_class_ids(std::span<const PictureScan> scans, int class_count) {
  std::set<int> ids;
  std::string first_fault;
  for (const PictureScan& scan : scans) {
    for (const LabelRow& row : scan.rows) {
      if (row.is_ignored) continue;
      ids.insert(row.class_id);
      if (first_fault.empty() && (row.class_id < 0 || row.class_id >= class_count)) {
        first_fault = to_string(
            Problem{scan.label_file, row.line, fmt::format("there is no class {}", row.class_id)});
      }
    }
  }
  if (first_fault.empty()) return;
  const std::string found = ids.size() <= kMostIdsShown
                                ? fmt::format("{}", fmt::join(ids, ", "))
                                : fmt::format("{} to {}", *ids.begin(), *ids.rbegin());
  reject_input(
      "{}: the labels use the ids {}, but the class names allow 0 to {}. {}", first_fault, found,
      class_count - 1,
      *ids.begin() > 0 ? "Do the ids count from 1? They must count from 0." : "Is a name missing?");
}

/// Label files that no picture in the split's folders would use, in this split or another.
void note_unused_label_files(std::span<const fs::path> pictures, const LabelFormat& format,
                             std::vector<Problem>& problems) {
  std::set<fs::path> picture_folders;
  std::set<fs::path> label_folders;
  std::set<fs::path> used;
  for (const fs::path& picture : pictures) {
    if (!picture_folders.insert(picture.parent_path()).second) continue;
    const fs::path label_folder = format.file_of(picture).parent_path();
    if (!fs::is_directory(picture.parent_path()) || !fs::is_directory(label_folder)) continue;
    label_folders.insert(label_folder);
    used.insert(label_folder / "classes");  // LabelImg's list of names
    for (const fs::path& neighbour : list_images(picture.parent_path())) {
      used.insert(format.file_of(neighbour).replace_extension());
    }
  }
  const std::string extension = format.file_of(pictures.front()).extension().string();
  for (const fs::path& folder : label_folders) {
    for (const fs::path& file : list_folder(folder)) {
      if (lower_case(file.extension().string()) == extension &&
          !used.contains(folder / file.stem())) {
        problems.push_back({file, 0, "not used: there is no picture of this name"});
      }
    }
  }
}

}  // namespace

Split scan_split(std::span<const fs::path> pictures, const LabelFormat& format) {
  std::vector<PictureScan> scans(pictures.size());
  for_each_in_parallel(std::ssize(pictures), [&](int64_t index) {
    scans[index] = scan_picture(pictures[index], format);
  });
  check_class_ids(scans, format.class_count);

  Split split;
  for (PictureScan& scan : scans) {
    std::ranges::move(scan.problems, std::back_inserter(split.problems));
    if (!scan.sample) continue;
    split.samples.push_back(std::move(*scan.sample));
    split.reoriented_pictures += scan.is_reoriented;
    split.missing_label_files += scan.label_file.empty();
    split.empty_label_files += !scan.label_file.empty() && scan.rows.empty();
    split.ignored_rows += std::ranges::count_if(scan.rows, &LabelRow::is_ignored);
  }
  require_pictures(split);
  const fs::path& example = split.samples.front().picture;
  require_input(split.missing_label_files < std::ssize(split.samples),
                "none of the {} pictures has a label file: for {}, {} was tried",
                split.samples.size(), example.string(), format.file_of(example).string());
  require_input(split.box_count() > 0, "{}: the label files hold no usable box",
                format.file_of(example).parent_path().string());
  note_unused_label_files(pictures, format, split.problems);
  return split;
}

std::vector<fs::path> list_folder(const fs::path& folder) {
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.path().filename().native().starts_with('.')) paths.push_back(entry.path());
  }
  std::ranges::sort(paths, {}, &fs::path::native);
  return paths;
}

NumberRow::NumberRow(const fs::path& file, int line, std::string_view text, Separator separator)
    : file_(&file), line_(line) {
  const std::string_view separators = separator == Separator::kComma ? ",;\t" : kBlanks;
  text = text.substr(0, text.find_last_not_of(", \t") + 1);
  while (!text.empty()) {
    const std::string_view field = text.substr(0, text.find_first_of(separators));
    const std::optional<double> value = parse_number(trim(field));
    if (!value) {
      reject(
          fmt::format("'{:.40}' is not a number; a row holds numbers separated by {}", field,
                      separator == Separator::kComma ? "commas" : "spaces, with decimal points"));
    }
    values_.push_back(*value);
    text = trim(text.substr(std::min(field.size() + 1, text.size())));
  }
}

int NumberRow::whole_number(int index, std::string_view meaning) const {
  const double value = values_[index];
  if (value != std::floor(value) || std::abs(value) > std::numeric_limits<int>::max()) {
    reject(fmt::format("{} is not a {}, which is a small whole number", value, meaning));
  }
  return static_cast<int>(value);
}

void NumberRow::reject(std::string_view cause) const {
  throw InputError(to_string(Problem{*file_, line_, std::string(cause)}));
}

}  // namespace rankfold
