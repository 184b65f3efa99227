// Data sets that a data.yaml describes. Every path is found from the file itself, never from the
// working folder, and no key is ever run.
#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "core/error.h"
#include "io/files.h"
#include "io/formats/formats.h"
#include "io/formats/yolo_labels.h"
#include "io/text.h"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

constexpr std::pair<const char*, SplitName> kSplitKeys[] = {{"train", SplitName::kTrain},
                                                            {"val", SplitName::kVal},
                                                            {"validation", SplitName::kVal},
                                                            {"test", SplitName::kTest}};

/// `open_data_yaml` adds the file's name.
[[noreturn]] void reject(const YAML::Node& node, const std::string& cause) {
  throw YAML::Exception(node.Mark(), cause);
}

bool is_given(const YAML::Node& node) { return node.IsDefined() && !node.IsNull(); }

std::string text_of(const YAML::Node& node, std::string_view meaning) {
  if (!node.IsScalar()) reject(node, fmt::format("{} was expected here", meaning));
  return node.Scalar();
}

int whole_number(const YAML::Node& node, std::string_view meaning, int least, int most) {
  const std::optional<double> value = parse_number(text_of(node, meaning));
  if (!value || *value < least || *value > most || *value != static_cast<int>(*value)) {
    reject(node, fmt::format("{} must be a whole number from {} to {}, not '{}'", meaning, least,
                             most, node.Scalar()));
  }
  return static_cast<int>(*value);
}

std::vector<std::string> listed_names(const YAML::Node& names) {
  const auto count = static_cast<int>(names.size());
  if (count < 1 || count > kMostClasses) {
    reject(names, fmt::format("'names' must be a list or a map of 1 to {} names", kMostClasses));
  }
  std::map<int, std::string> by_id;
  for (const auto& entry : names) {
    const int id = names.IsMap()
                       ? whole_number(entry.first, "a class id, with none skipped,", 0, count - 1)
                       : static_cast<int>(by_id.size());
    const YAML::Node name = names.IsMap() ? entry.second : YAML::Node(entry);
    if (!by_id.emplace(id, text_of(name, "a class name")).second) {
      reject(name, fmt::format("class {} has two names", id));
    }
  }
  std::vector<std::string> in_order;
  in_order.reserve(count);
  for (auto& [id, name] : by_id) in_order.push_back(std::move(name));
  return in_order;
}

std::vector<std::string> class_names_in(const YAML::Node& yaml) {
  std::vector<std::string> names;
  if (is_given(yaml["names"])) names = listed_names(yaml["names"]);
  if (!is_given(yaml["nc"])) {
    if (names.empty()) reject(yaml, "neither 'names' nor 'nc' says what the classes are");
    return names;
  }
  const int count = whole_number(yaml["nc"], "'nc'", 1, kMostClasses);
  if (!names.empty() && std::ssize(names) != count) {
    reject(yaml["nc"], fmt::format("'nc' is {}, but there are {} names", count, names.size()));
  }
  while (std::ssize(names) < count) names.push_back(fmt::format("class_{}", names.size()));
  return names;
}

/// As it may have been written on Windows.
fs::path portable_path(std::string text) {
  std::ranges::replace(text, '\\', '/');
  return text;
}

/// What one split's key says, and where its relative paths may start.
struct SplitEntry {
  fs::path yaml_file;
  int line = 0;
  std::vector<fs::path> roots;
  std::vector<fs::path> paths;
};

/// `path` is often stale, as it was meant for another machine or for a global folder of data sets.
std::vector<fs::path> roots_of(const YAML::Node& yaml, const fs::path& file) {
  const fs::path folder = fs::canonical(fs::absolute(file).parent_path());
  if (!is_given(yaml["path"])) return {folder};
  const fs::path stated = folder / portable_path(text_of(yaml["path"], "a folder"));
  if (fs::exists(stated)) return {fs::canonical(stated)};
  return {stated, folder};
}

fs::path locate(const SplitEntry& split, const fs::path& path) {
  std::vector<std::string> tried;
  for (const fs::path& root : split.roots) {
    tried.push_back((root / path).lexically_normal().string());
    // Roboflow writes ../train/images for a folder that lies beside the file.
    if (path.native().starts_with("../")) tried.push_back(root / path.native().substr(3));
  }
  for (const std::string& candidate : tried) {
    if (fs::exists(candidate)) return candidate;
  }
  reject_input("{}:{}: cannot find '{}'; tried {}", split.yaml_file.string(), split.line,
               path.string(), fmt::join(tried, ", "));
}

/// A relative line starts at the list's folder or, if only that finds it, at the root.
std::vector<fs::path> listed_pictures(const fs::path& list, const fs::path& root) {
  std::vector<fs::path> pictures;
  for (const TextLine& line : read_lines(list)) {
    const fs::path beside = list.parent_path() / portable_path(line.text);
    const fs::path from_root = root / portable_path(line.text);
    const bool is_at_root = !fs::exists(beside) && fs::exists(from_root);
    pictures.push_back((is_at_root ? from_root : beside).lexically_normal());
  }
  return pictures;
}

Split read_split(const SplitEntry& split, int class_count) {
  std::vector<fs::path> pictures;
  for (const fs::path& path : split.paths) {
    const fs::path source = locate(split, path);
    const std::vector<fs::path> found = fs::is_directory(source)
                                            ? list_images(source)
                                            : listed_pictures(source, split.roots.back());
    require_input(!found.empty(), "{}: there are no pictures here", source.string());
    pictures.insert(pictures.end(), found.begin(), found.end());
  }
  std::ranges::sort(pictures, {}, &fs::path::native);
  return scan_split(pictures, yolo_label_format(class_count));
}

std::vector<fs::path> paths_in(const YAML::Node& node) {
  if (!node.IsSequence()) return {portable_path(text_of(node, "a path or a list of paths"))};
  std::vector<fs::path> paths;
  for (const YAML::Node& item : node) paths.push_back(portable_path(text_of(item, "a path")));
  return paths;
}

DetectionDataset describe(const YAML::Node& yaml, const fs::path& file) {
  if (!yaml.IsMap()) reject(yaml, "keys such as 'train', 'val' and 'names' were expected");
  // Their rows would pass for polygons.
  if (is_given(yaml["kpt_shape"])) reject(yaml["kpt_shape"], "keypoint labels cannot be read");
  if (is_given(yaml["channels"])) whole_number(yaml["channels"], "'channels'", 1, Image::kChannels);

  DetectionDataset dataset{file, class_names_in(yaml)};
  const auto class_count = static_cast<int>(dataset.class_names.size());
  for (const auto& [key, name] : kSplitKeys) {
    const YAML::Node node = yaml[key];
    if (!is_given(node)) continue;
    const SplitEntry split{file, node.Mark().line + 1, roots_of(yaml, file), paths_in(node)};
    if (split.paths.empty() || split.paths.front().empty()) continue;
    dataset.readers.try_emplace(name, [=] { return read_split(split, class_count); });
  }
  if (dataset.readers.empty()) reject(yaml, "neither 'train' nor 'val' says where pictures are");
  return dataset;
}

bool is_yaml_file(const fs::path& path) {
  const std::string extension = lower_case(path.extension().string());
  return (extension == ".yaml" || extension == ".yml") && !fs::is_directory(path);
}

/// The path itself or, in a folder, data.yaml or the only YAML file.
std::optional<fs::path> find_yaml_file(const fs::path& path) {
  if (is_yaml_file(path)) return path;
  if (!fs::is_directory(path)) return std::nullopt;
  std::vector<std::string> files;
  for (const fs::path& file : list_folder(path)) {
    if (!is_yaml_file(file)) continue;
    if (file.stem() == "data") return file;
    files.push_back(file.string());
  }
  if (files.empty()) return std::nullopt;
  require_input(files.size() == 1, "{}: name the one of its YAML files that is meant: {}",
                path.string(), fmt::join(files, ", "));
  return files.front();
}

}  // namespace

std::optional<DetectionDataset> open_data_yaml(const fs::path& path) {
  const std::optional<fs::path> file = find_yaml_file(path);
  if (!file) return std::nullopt;
  try {
    return describe(YAML::Load(read_file(*file)), *file);
  } catch (const YAML::ParserException& error) {
    reject_input("{}:{}: not valid YAML ({}); check the indentation, which must be spaces",
                 file->string(), error.mark.line + 1, error.msg);
  } catch (const YAML::Exception& error) {
    throw InputError(to_string(Problem{*file, error.mark.line + 1, error.msg}));
  }
}

}  // namespace rankfold
