#include "io/picture_cache.h"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <variant>

#include "core/error.h"
#include "io/parallel.h"
#include "kernels/augment.h"

namespace rankfold {
namespace {

// The extents of a tensor are ints, so the pixels are kept as rows of this many bytes.
constexpr int kRowBytes = 4096;
// Pictures decoded between two rounds of uploads: enough that threads seldom wait for each other.
constexpr int kPicturesPerThread = 8;
// Keeps a picture's bytes within an int, as the kernels need.
constexpr int kMostImgsz = 16384;

int64_t bytes_of(ImageSize size) { return size.pixels() * Image::kChannels; }

/// The other half is for the model, and for the other split.
size_t half_of_free(const Device& device) { return device.driver().free_bytes() / 2; }

std::variant<Image, Problem> load(const Sample& sample, int imgsz) {
  try {
    Image image = read_image(sample.picture);
    require_input(image.size() == sample.size,
                  "{}: the picture was replaced while it was being read", sample.picture.string());
    const ImageSize size = loaded_size(sample.size, imgsz);
    if (size == image.size()) return image;
    return resize(image, size);
  } catch (const ImageError& error) {
    return picture_left_out(sample.picture, error.cause());
  }
}

}  // namespace

void require_imgsz(int imgsz) {
  require_input(imgsz > 0 && imgsz <= kMostImgsz, "imgsz must be from 1 to {}, not {}", kMostImgsz,
                imgsz);
}

ImageSize loaded_size(ImageSize original, int imgsz) {
  const double ratio = static_cast<double>(imgsz) / std::max(original.width, original.height);
  const auto scaled = [&](int side) {
    return std::min(imgsz, static_cast<int>(std::ceil(side * ratio)));
  };
  return {scaled(original.width), scaled(original.height)};
}

PictureCache::PictureCache(Device device, Split split, const Options& options)
    : device_(std::move(device)), split_(std::move(split)) {
  require_imgsz(options.imgsz);
  int64_t bytes = RenderSamples::kOverread;
  for (const Sample& sample : split_.samples) {
    bytes += bytes_of(loaded_size(sample.size, options.imgsz));
  }
  allocate_pixels(bytes, options);
  store_pictures(options.imgsz);
  require_pictures(split_);
  store_labels();
}

void PictureCache::allocate_pixels(int64_t bytes, const Options& options) {
  const size_t device_budget = options.device_budget.value_or(half_of_free(device_));
  const size_t host_budget = options.host_budget.value_or(half_of_free(Device::cpu()));
  if (std::cmp_greater(bytes, device_budget)) {
    require_input(std::cmp_less_equal(bytes, host_budget),
                  "{} pictures take {} MB at imgsz {}, but only {} MB may be used; lower imgsz, or "
                  "use fewer pictures",
                  split_.samples.size(), bytes >> 20U, options.imgsz,
                  std::max(device_budget, host_budget) >> 20U);
    placement_ = Placement::kHost;
  }
  const Shape shape{.w = static_cast<int>(ceil_div<int64_t>(bytes, kRowBytes)), .c = kRowBytes};
  pixels_ = Tensor::allocate(device_, shape, DType::kByte, Layout::kDense, placement_);
}

void PictureCache::store_pictures(int imgsz) {
  std::vector<Sample> scanned = std::exchange(split_.samples, {});
  const size_t round_size = kPicturesPerThread * omp_get_max_threads();
  int64_t next_byte = 0;
  for (size_t first = 0; first < scanned.size(); first += round_size) {
    std::vector<std::variant<Image, Problem>> loaded(std::min(round_size, scanned.size() - first));
    for_each_in_parallel(std::ssize(loaded), [&](int64_t index) {
      loaded[index] = load(scanned[first + index], imgsz);
    });
    for (size_t index = 0; index < loaded.size(); ++index) {
      const Image* image = std::get_if<Image>(&loaded[index]);
      if (image == nullptr) {
        split_.problems.push_back(std::get<Problem>(loaded[index]));
        continue;
      }
      const auto bytes = static_cast<int>(image->rgb.size());
      pixels_.window(next_byte, {.c = bytes}).upload_array<uint8_t>(image->rgb);
      pictures_.push_back({.first_byte = next_byte, .size = image->size()});
      split_.samples.push_back(std::move(scanned[first + index]));
      next_byte += bytes;
    }
  }
}

void PictureCache::store_labels() {
  for (int index = 0; index < size(); ++index) {
    const Sample& sample = split_.samples[index];
    StoredPicture& picture = pictures_[index];
    picture.first_label = static_cast<int>(host_labels_.size());
    picture.label_count = static_cast<int>(sample.labels.size());
    const float across = static_cast<float>(picture.size.width) / sample.size.width;
    const float down = static_cast<float>(picture.size.height) / sample.size.height;
    for (const auto& [box, class_id] : sample.labels) {
      host_labels_.push_back(
          {{box.x1 * across, box.y1 * down, box.x2 * across, box.y2 * down}, class_id});
    }
  }
  labels_ = Tensor::allocate_array<Label>(device_, std::max<int>(1, host_labels_.size()));
  labels_.upload_array<Label>(host_labels_);
}

std::span<const Label> PictureCache::labels_of(int sample) const {
  const StoredPicture& picture = pictures_.at(sample);
  return std::span(host_labels_).subspan(picture.first_label, picture.label_count);
}

int PictureCache::most_labels() const {
  return std::ranges::max(pictures_, {}, &StoredPicture::label_count).label_count;
}

int64_t PictureCache::count_boxes_under(float side) const {
  return std::ranges::count_if(host_labels_, [&](const Label& label) {
    return std::min(label.box.width(), label.box.height()) < side;
  });
}

}  // namespace rankfold
