// CIFAR-10 and CIFAR-100 as downloaded: binary or pickled, in a folder or in an archive.
#include <fmt/format.h>

#include <algorithm>

#include "io/files.h"
#include "io/formats/class_formats.h"
#include "io/formats/scan.h"
#include "io/pickle_array.h"
#include "io/tar.h"
#include "io/text.h"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

// For a file, and for all that an archive expands to. A whole set takes under 200 MB.
constexpr int64_t kMostBytes = int64_t{512} << 20U;
constexpr int kPictureBytes = LabelledPictures::kBytes;
constexpr int kPlaneBytes = kPictureBytes / Image::kChannels;

struct Edition {
  int classes = 0;
  /// Before each picture of a binary file. The last is the fine label.
  int label_bytes = 0;
  /// In the pickles.
  std::string_view labels_key;
  std::string_view names_key;
};

constexpr Edition kCifar10{10, 1, "labels", "label_names"};
constexpr Edition kCifar100{100, 2, "fine_labels", "fine_label_names"};

struct Form {
  Edition edition;
  bool is_pickled = false;
  std::vector<std::string> train_files;
  std::string test_file;
  std::string names_file;

  std::string title() const {
    return fmt::format("CIFAR-{} ({})", edition.classes, is_pickled ? "Python" : "binary");
  }

  std::vector<std::string> files() const {
    std::vector<std::string> all = train_files;
    all.insert(all.end(), {test_file, names_file});
    return all;
  }
};

std::vector<Form> all_forms() {
  const auto batches = [](std::string_view extension) {
    std::vector<std::string> names;
    for (int number = 1; number <= 5; ++number) {
      names.push_back(fmt::format("data_batch_{}{}", number, extension));
    }
    return names;
  };
  return {{kCifar10, false, batches(".bin"), "test_batch.bin", "batches.meta.txt"},
          {kCifar10, true, batches(""), "test_batch", "batches.meta"},
          {kCifar100, false, {"train.bin"}, "test.bin", "fine_label_names.txt"},
          {kCifar100, true, {"train"}, "test", "meta"}};
}

/// A folder or an archive.
struct Source {
  fs::path path;
  std::function<bool(const std::string& name)> has;
  /// Called once for a name.
  std::function<std::string(const std::string& name)> read;
};

Source folder_source(const fs::path& folder) {
  const auto has = [folder](const std::string& name) {
    std::error_code unreachable;  // Such as lost+found, beside the set.
    return fs::is_regular_file(folder / name, unreachable);
  };
  return {folder, has,
          [folder](const std::string& name) { return read_file(folder / name, kMostBytes); }};
}

/// Appends a picture that is stored as three planes, with its levels `stride` bytes apart.
void add_picture(const char* planes, int64_t stride, int64_t label, const Edition& edition,
                 LabelledPictures& pictures) {
  require_input(0 <= label && label < edition.classes,
                "a picture has the label {}, but CIFAR-{} has 0 to {}", label, edition.classes,
                edition.classes - 1);
  pictures.labels.push_back(static_cast<int32_t>(label));
  pictures.pixels.resize(pictures.pixels.size() + kPictureBytes);
  uint8_t* to = &pictures.pixels[pictures.pixels.size() - kPictureBytes];
  for (int pixel = 0; pixel < kPlaneBytes; ++pixel) {
    for (int channel = 0; channel < Image::kChannels; ++channel) {
      *to++ = planes[(channel * kPlaneBytes + pixel) * stride];
    }
  }
}

void add_binary_batch(std::string_view bytes, const Edition& edition, LabelledPictures& pictures) {
  const size_t record_bytes = edition.label_bytes + kPictureBytes;
  require_input(bytes.size() % record_bytes == 0,
                "{} bytes are not whole records of {}; the file is cut off, or not CIFAR-{}",
                bytes.size(), record_bytes, edition.classes);
  for (size_t start = edition.label_bytes; start < bytes.size(); start += record_bytes) {
    add_picture(&bytes[start], 1, static_cast<uint8_t>(bytes[start - 1]), edition, pictures);
  }
}

void add_pickled_batch(std::string_view bytes, const Edition& edition, LabelledPictures& pictures) {
  const Pickle pickle(bytes);
  const PickledArray data = as_array(pickle.root().entry("data"));
  const auto& labels = pickle.root().entry(edition.labels_key).as_sequence();
  const int64_t count = std::ssize(labels);
  require_input(data.dtype == "u1", "'data' has the dtype {}, but must have u1 (uint8)",
                data.dtype.substr(0, 20));
  require_input(data.shape == std::vector<int64_t>{count, kPictureBytes},
                "'data' has the shape [{}], but {} labels need [{}, {}]",
                fmt::join(data.shape, ", "), count, count, kPictureBytes);
  require_input(std::ssize(data.bytes) == count * kPictureBytes,
                "'data' has {} bytes, but its shape needs {}", data.bytes.size(),
                count * kPictureBytes);
  const int64_t picture_stride = data.is_column_major ? 1 : kPictureBytes;
  const int64_t level_stride = data.is_column_major ? count : 1;
  for (int64_t index = 0; index < count; ++index) {
    add_picture(&data.bytes[index * picture_stride], level_stride, labels[index]->as_integer(),
                edition, pictures);
  }
}

std::vector<std::string> parse_names(std::string_view bytes, const Form& form) {
  constexpr size_t kMostNamesBytes = size_t{1} << 20U;
  require_input(bytes.size() <= kMostNamesBytes, "over 1 MB is too much for class names");
  std::vector<std::string> names;
  const auto require_count = [&](size_t count) {
    require_input(std::cmp_equal(count, form.edition.classes), "{} class names, but {} has {}",
                  count, form.title(), form.edition.classes);
    names.reserve(count);
  };
  if (form.is_pickled) {
    const Pickle pickle(bytes);
    const auto& items = pickle.root().entry(form.edition.names_key).as_sequence();
    require_count(items.size());
    for (const PickleValue* name : items) names.emplace_back(name->as_string());
  } else {
    const std::vector<TextLine> lines = split_lines(bytes);
    require_count(lines.size());
    for (const TextLine& line : lines) names.push_back(line.text);
  }
  return names;
}

ClassDataset read_form(const Source& source, const Form& form) {
  for (const std::string& name : form.files()) {
    require_input(source.has(name), "{}: {} is missing, which {} needs", source.path.string(), name,
                  form.title());
  }
  const auto parse = [&](const std::string& name, const auto& use) {
    const std::string bytes = source.read(name);
    try {
      use(bytes);
    } catch (const InputError& cause) {
      reject_input("{}: {}", (source.path / name).string(), cause.what());
    }
  };
  const auto add_batch = [&](const std::string& name, LabelledPictures& pictures) {
    parse(name, [&](std::string_view bytes) {
      const int before = pictures.size();
      (form.is_pickled ? add_pickled_batch : add_binary_batch)(bytes, form.edition, pictures);
      require_input(pictures.size() > before, "the file holds no picture");
    });
  };
  ClassDataset dataset;
  parse(form.names_file,
        [&](std::string_view bytes) { dataset.class_names = parse_names(bytes, form); });
  for (const std::string& name : form.train_files) add_batch(name, dataset.train);
  add_batch(form.test_file, dataset.test);
  return dataset;
}

/// One file of a form is enough to recognise it, so that a missing one can be named.
std::optional<ClassDataset> read_only_set(const std::vector<Source>& sources) {
  std::optional<std::pair<Source, Form>> found;
  for (const Source& source : sources) {
    for (const Form& form : all_forms()) {
      if (std::ranges::none_of(form.files(), source.has)) continue;
      if (found) {
        reject_input("{} holds {} and {} holds {}; give a path that has only one set",
                     found->first.path.string(), found->second.title(), source.path.string(),
                     form.title());
      }
      found = {source, form};
    }
  }
  if (!found) return std::nullopt;
  return read_form(found->first, found->second);
}

bool is_archive(const fs::path& path) {
  const std::string name = lower_case(path.filename().string());
  return (name.ends_with(".tar.gz") || name.ends_with(".tgz") || name.ends_with(".tar")) &&
         fs::is_regular_file(path);
}

ClassDataset read_archive(const fs::path& archive) {
  std::set<std::string> names;
  for (const Form& form : all_forms()) {
    for (const std::string& name : form.files()) names.insert(name);
  }
  std::map<std::string, std::string> contents = read_from_tar(archive, names, kMostBytes);
  std::optional<ClassDataset> dataset =
      read_only_set({{archive, [&](const std::string& name) { return contents.contains(name); },
                      [&](const std::string& name) { return std::move(contents.at(name)); }}});
  if (dataset) return std::move(*dataset);
  reject_input("{}: not CIFAR-10 or CIFAR-100; an archive of pictures must be unpacked",
               archive.string());
}

}  // namespace

std::optional<ClassDataset> open_cifar_folder(const fs::path& path) {
  if (!fs::is_directory(path)) return std::nullopt;
  if (std::optional<ClassDataset> dataset = read_only_set({folder_source(path)})) return dataset;
  std::vector<Source> children;
  std::ranges::transform(list_folder(path), std::back_inserter(children), folder_source);
  return read_only_set(children);
}

std::optional<ClassDataset> open_cifar_archive(const fs::path& path) {
  std::vector<fs::path> archives = fs::is_directory(path) ? list_folder(path) : std::vector{path};
  std::erase_if(archives, std::not_fn(is_archive));
  if (archives.empty()) return std::nullopt;
  require_input(archives.size() == 1, "{}: there are {} archives here; give one of them",
                path.string(), archives.size());
  return read_archive(archives.front());
}

}  // namespace rankfold
