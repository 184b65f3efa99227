// A folder of pictures for each class: ROOT/CLASS, or ROOT/train/CLASS with ROOT/test or ROOT/val.
#include <algorithm>

#include "io/formats/class_formats.h"
#include "io/formats/formats.h"
#include "io/formats/scan.h"
#include "io/parallel.h"
#include "io/text.h"
#include "models/classifier.h"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

// 6 GB of pixels; ImageNet has 1.3 million.
constexpr size_t kMostPictures = 2'000'000;
/// By preference.
constexpr std::string_view kTestFolders[] = {"test", "val", "valid", "validation"};

/// Whichever way the name is capitalised; empty if there is none.
fs::path find_folder(const fs::path& parent, std::string_view name) {
  for (const fs::path& path : list_folder(parent)) {
    if (lower_case(path.filename().string()) == name && fs::is_directory(path)) return path;
  }
  return {};
}

/// A detection set has folders of pictures too, which must not pass for classes.
bool is_detection_set(const fs::path& root) {
  if (!fs::is_directory(root)) return root.extension() == ".yaml";
  if (fs::exists(root / "data.yaml") || open_visdrone(root)) return true;
  const auto has_boxes = [](const fs::path& folder) {
    const auto has = [&](const char* name) { return fs::is_directory(folder / name); };
    return has("annotations") || has("Annotations") || (has("images") && has("labels"));
  };
  return has_boxes(root) || std::ranges::any_of(list_folder(root), has_boxes);
}

struct SplitListing {
  fs::path folder;
  /// By class; none is empty.
  std::map<std::string, std::vector<fs::path>> pictures;
};

SplitListing list_split(const fs::path& folder, std::vector<Problem>& problems) {
  SplitListing split{folder};
  const std::vector<fs::path> pictures = list_images(folder);
  require_input(pictures.size() <= kMostPictures, "{}: {} pictures exceed the limit of {}",
                folder.string(), pictures.size(), kMostPictures);
  int loose = 0;
  for (const fs::path& picture : pictures) {
    const fs::path inner = picture.lexically_relative(folder);
    if (inner.has_parent_path()) {
      split.pictures[inner.begin()->string()].push_back(picture);
    } else {
      ++loose;
    }
  }
  if (loose > 0) {
    problems.push_back(
        {folder, 0, fmt::format("left out: {} pictures that are in no class's folder", loose)});
  }
  for (const fs::path& path : list_folder(folder)) {
    if (fs::is_directory(path) && !split.pictures.contains(path.filename().string())) {
      problems.push_back({path, 0, "left out: the folder holds no picture"});
    }
  }
  return split;
}

/// The first of `kTestFolders` that has classes: a competition's test pictures often have none.
SplitListing list_test_split(const fs::path& root, std::vector<Problem>& problems) {
  SplitListing split;
  for (const std::string_view name : kTestFolders) {
    const fs::path folder = find_folder(root, name);
    if (folder.empty()) continue;
    if (split.pictures.empty()) {
      split = list_split(folder, problems);
    } else {
      problems.push_back(
          {folder, 0, fmt::format("not used: the test split is {}", split.folder.string())});
    }
  }
  return split;
}

LabelledPictures decode(const SplitListing& split, ClassDataset& dataset) {
  constexpr int64_t kBytes = LabelledPictures::kBytes;
  std::vector<const fs::path*> files;
  std::vector<int32_t> labels;
  for (const auto& [name, class_files] : split.pictures) {
    for (const fs::path& file : class_files) files.push_back(&file);
    labels.resize(files.size(), std::ranges::lower_bound(dataset.class_names, name) -
                                    dataset.class_names.begin());
  }

  LabelledPictures pictures{.pixels = std::vector<uint8_t>(files.size() * kBytes)};
  std::vector<std::string> faults(files.size());
  for_each_in_parallel(std::ssize(files), [&](int64_t index) {
    try {
      std::ranges::copy(to_class_input(read_image(*files[index])),
                        &pictures.pixels[index * kBytes]);
    } catch (const ImageError& error) {
      faults[index] = error.cause();
    }
  });

  for (int index = 0; index < std::ssize(files); ++index) {
    if (!faults[index].empty()) {
      dataset.problems.push_back(picture_left_out(*files[index], faults[index]));
      continue;
    }
    if (pictures.size() < index) {
      std::copy_n(&pictures.pixels[index * kBytes], kBytes,
                  &pictures.pixels[pictures.size() * kBytes]);
    }
    pictures.labels.push_back(labels[index]);
  }
  pictures.pixels.resize(pictures.size() * kBytes);
  if (!files.empty() && pictures.size() == 0) {
    reject_input("{}: no picture can be read; for example, {}", split.folder.string(),
                 to_string(dataset.problems.back()));
  }
  return pictures;
}

/// The folder of the training classes. A `train` without folders in it is the class of that name.
fs::path find_train_folder(const fs::path& root) {
  fs::path train = find_folder(root, "train");
  const auto is_folder = [](const fs::path& path) { return fs::is_directory(path); };
  if (!train.empty() && std::ranges::any_of(list_folder(train), is_folder)) return train;
  for (const std::string_view name : kTestFolders) {
    require_input(find_folder(root, name).empty(),
                  "{}: beside '{}' there must be 'train', with a folder for each class",
                  root.string(), name);
  }
  return root;
}

}  // namespace

std::optional<ClassDataset> open_class_folders(const fs::path& path) {
  require_input(!is_detection_set(path),
                "{}: this is a detection data set; a classifier needs a folder for each class",
                path.string());
  if (!fs::is_directory(path)) return std::nullopt;
  ClassDataset dataset;
  const SplitListing train = list_split(find_train_folder(path), dataset.problems);
  if (train.pictures.empty()) return std::nullopt;
  const SplitListing test = list_test_split(path, dataset.problems);

  require_input(2 <= train.pictures.size() && train.pictures.size() <= ClassifierNet::kMostClasses,
                "{}: {} of its folders hold pictures, but there must be 2 to {} classes",
                train.folder.string(), train.pictures.size(), ClassifierNet::kMostClasses);
  for (const auto& [name, files] : train.pictures) dataset.class_names.push_back(name);
  for (const auto& [name, files] : test.pictures) {
    require_input(train.pictures.contains(name), "{}: {} has no pictures of this class",
                  (test.folder / name).string(), train.folder.string());
  }
  dataset.train = decode(train, dataset);
  for (int label = 0; label < std::ssize(dataset.class_names); ++label) {
    require_input(std::ranges::binary_search(dataset.train.labels, label),
                  "{}: none of this class's pictures can be read",
                  (train.folder / dataset.class_names[label]).string());
  }
  dataset.test = decode(test, dataset);
  return dataset;
}

}  // namespace rankfold
