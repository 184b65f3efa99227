#include "io/dataset.h"

#include "io/formats/formats.h"

namespace rankfold {

namespace fs = std::filesystem;

void reject_unreachable(const fs::filesystem_error& error) {
  reject_input("{}: {}", error.path1().string(), error.code().message());
}

std::string to_string(const Problem& problem) {
  if (problem.line == 0) return fmt::format("{}: {}", problem.path.string(), problem.message);
  return fmt::format("{}:{}: {}", problem.path.string(), problem.line, problem.message);
}

Problem picture_left_out(const fs::path& picture, std::string_view cause) {
  return {picture, 0, fmt::format("left out: {}", cause)};
}

int64_t Split::box_count() const {
  int64_t count = 0;
  for (const Sample& sample : samples) count += std::ssize(sample.labels);
  return count;
}

void require_pictures(const Split& split) {
  if (!split.samples.empty()) return;
  require(!split.problems.empty(), "split: there are no samples");
  reject_input("no picture of the split can be read; for example, {}",
               to_string(split.problems.front()));
}

std::string summary_of(const Split& split) {
  std::string summary =
      fmt::format("{} pictures, {} boxes", split.samples.size(), split.box_count());
  const auto add = [&](int count, std::string_view what) {
    if (count > 0) summary += fmt::format("; {} {}", count, what);
  };
  add(split.missing_label_files, "without a label file");
  add(split.empty_label_files, "with an empty label file");
  add(split.reoriented_pictures, "turned upright by EXIF");
  add(split.ignored_rows, "rows marked as ignored");
  return summary;
}

const char* name_of(SplitName split) {
  return split == SplitName::kTrain ? "train" : split == SplitName::kVal ? "val" : "test";
}

Split DetectionDataset::read(SplitName split) const try {
  require_input(has(split), "{}: the data set has no {} split", path.string(), name_of(split));
  return readers.at(split)();
} catch (const fs::filesystem_error& error) {
  reject_unreachable(error);
}

DetectionDataset open_dataset(const fs::path& path) try {
  require_input(fs::exists(path), "{}: there is no such file or folder", path.string());
  for (const auto open : {open_visdrone, open_data_yaml}) {
    if (std::optional<DetectionDataset> dataset = open(path)) return std::move(*dataset);
  }
  reject_input(
      "{}: not a data set; give a data.yaml file, its folder, or the folder that holds "
      "VisDrone2019-DET-train and VisDrone2019-DET-val",
      path.string());
} catch (const fs::filesystem_error& error) {
  reject_unreachable(error);
}

}  // namespace rankfold
