#include "io/class_dataset.h"

#include <stb_image_resize.h>

#include <algorithm>
#include <cmath>

#include "core/random.h"
#include "io/formats/class_formats.h"
#include "io/formats/formats.h"

namespace rankfold {

namespace fs = std::filesystem;

ClassDataset open_class_dataset(const fs::path& path) try {
  require_input(fs::exists(path), "{}: there is no such file or folder", path.string());
  // An archive comes last, as it often stays beside what was unpacked from it.
  for (const auto open : {open_cifar_folder, open_class_folders, open_cifar_archive}) {
    if (std::optional<ClassDataset> dataset = open(path)) return std::move(*dataset);
  }
  reject_input(
      "{}: not a classification data set; give a CIFAR-10 or CIFAR-100 folder or .tar.gz, or a "
      "folder with a folder of pictures for each class",
      path.string());
} catch (const fs::filesystem_error& error) {
  reject_unreachable(error);
}

std::vector<uint8_t> to_class_input(const Image& picture) {
  constexpr int kSide = LabelledPictures::kSide;
  const int side = std::min(picture.width, picture.height);
  require(side > 0, "to_class_input: the picture is empty");
  std::vector<uint8_t> input(LabelledPictures::kBytes);
  // The box averages by area, and at 1:1 copies. Shrinking with the triangle would fail one of the
  // assertions in stb at sides such as 39.
  const stbir_filter filter = side < kSide ? STBIR_FILTER_TRIANGLE : STBIR_FILTER_BOX;
  const int status = stbir_resize_uint8_generic(
      picture.pixel((picture.width - side) / 2, (picture.height - side) / 2), side, side,
      picture.width * Image::kChannels, input.data(), kSide, kSide, 0, Image::kChannels,
      STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP, filter, STBIR_COLORSPACE_LINEAR, nullptr);
  if (status == 0) throw std::bad_alloc();
  return input;
}

LabelledPictures hold_out(LabelledPictures& pictures, double share, uint64_t seed) {
  require_input(0 < share && share < 1, "the share to hold out is {}, but must be between 0 and 1",
                share);
  struct Quota {
    int unseen = 0;
    int wanted = 0;
  };
  std::map<int32_t, Quota> quotas;
  for (const int32_t label : pictures.labels) ++quotas[label].unseen;
  for (auto& [label, quota] : quotas) {
    // Every class keeps a picture to learn from.
    quota.wanted = std::min<int>(std::lround(share * quota.unseen), quota.unseen - 1);
  }

  Random random = Random(seed).fork("hold out");
  LabelledPictures kept;
  LabelledPictures held;
  kept.pixels.reserve(pictures.pixels.size());
  auto pixels = pictures.pixels.begin();
  for (const int32_t label : pictures.labels) {
    // With this chance, every subset of the wanted size is as likely as any other.
    Quota& quota = quotas[label];
    const bool is_held = random.below(quota.unseen--) < quota.wanted;
    quota.wanted -= is_held;
    LabelledPictures& part = is_held ? held : kept;
    part.labels.push_back(label);
    part.pixels.insert(part.pixels.end(), pixels, pixels + LabelledPictures::kBytes);
    pixels += LabelledPictures::kBytes;
  }
  require_input(held.size() > 0, "a share of {} holds out none of the {} pictures", share,
                pictures.size());
  pictures = std::move(kept);
  return held;
}

}  // namespace rankfold
