#include "io/scenes.h"

#include <fmt/format.h>

#include "io/files.h"
#include "io/parallel.h"
#include "io/scenes/scene.h"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

constexpr int kLeastSize = 32;
constexpr int kMostSize = 4096;

std::string label_rows(const std::vector<Label>& labels) {
  std::string rows;
  for (const auto& [box, class_id] : labels) {
    rows += fmt::format("{} {:.6f} {:.6f} {:.6f} {:.6f}\n", class_id, (box.x1 + box.x2) / 2,
                        (box.y1 + box.y2) / 2, box.width(), box.height());
  }
  return rows;
}

void write_split(const fs::path& folder, std::string_view split, int count,
                 const SceneOptions& options) {
  const fs::path images = folder / "images" / split;
  const fs::path labels = folder / "labels" / split;
  fs::create_directories(images);
  fs::create_directories(labels);
  const Random random = Random(options.seed).fork(split);
  for_each_in_parallel(count, [&](int64_t index) {
    const scenes::Scene scene = scenes::make_scene(options.size, random.fork(index));
    write_image(images / fmt::format("{:05}.jpg", index), scene.image);
    write_file_atomically(labels / fmt::format("{:05}.txt", index), label_rows(scene.labels));
  });
}

}  // namespace

fs::path write_scenes(const fs::path& folder, const SceneOptions& options) {
  require_input(options.train_count > 0 && options.val_count > 0,
                "scenes: each split needs a picture, but the counts are {} and {}",
                options.train_count, options.val_count);
  require_input(options.size >= kLeastSize && options.size <= kMostSize,
                "scenes: the size must be from {} to {}, not {}", kLeastSize, kMostSize,
                options.size);
  require_input(!fs::exists(folder) || (fs::is_directory(folder) && fs::is_empty(folder)),
                "{}: already exists; scenes go into a new or empty folder", folder.string());
  write_split(folder, "train", options.train_count, options);
  write_split(folder, "val", options.val_count, options);
  // Last, so that a folder that has it is complete.
  fs::path yaml = folder / "data.yaml";
  write_file_atomically(yaml, fmt::format("train: images/train\nval: images/val\nnames: [{}]\n",
                                          fmt::join(scenes::class_names(), ", ")));
  return yaml;
}

}  // namespace rankfold
