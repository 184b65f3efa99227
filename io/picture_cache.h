// A split's pictures, decoded and resized once, and its labels, where kernels can reach them.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/tensor.h"
#include "io/dataset.h"

namespace rankfold {

/// Where one picture lies among stored pixels and labels.
struct StoredPicture {
  int64_t first_byte = 0;
  ImageSize size;
  int first_label = 0;
  int label_count = 0;
};

/// An `imgsz` outside 1 to 16384 is an InputError.
void require_imgsz(int imgsz);

/// The size at which a picture is kept: its longer side becomes `imgsz`.
ImageSize loaded_size(ImageSize original, int imgsz);

class PictureCache {
 public:
  struct Options {
    int imgsz = 640;
    /// The most bytes that the pixels may take in either place: half of what is free unless given.
    std::optional<size_t> device_budget;
    std::optional<size_t> host_budget;
  };

  /// Decodes on all of the process's threads. Pixels go to the device if they fit there, else to
  /// host memory; if they fit in neither, that is an InputError.
  PictureCache(Device device, Split split, const Options& options);

  /// The split as given, except that a picture that did not decode has moved from its samples to
  /// its problems: so print the problems from here. Every sample index refers to this.
  const Split& split() const { return split_; }
  int size() const { return static_cast<int>(pictures_.size()); }

  const Device& device() const { return device_; }
  Placement placement() const { return placement_; }
  size_t bytes() const { return pixels_.shape().elements(); }

  std::span<const StoredPicture> pictures() const { return pictures_; }
  /// In the pixels of the stored picture.
  std::span<const Label> labels_of(int sample) const;
  /// The most labels that one picture has.
  int most_labels() const;
  /// How many boxes have a side shorter than `side` stored pixels.
  int64_t count_boxes_under(float side) const;

  const Tensor& pixels() const { return pixels_; }
  const Tensor& labels() const { return labels_; }

 private:
  void allocate_pixels(int64_t bytes, const Options& options);
  void store_pictures(int imgsz);
  void store_labels();

  Device device_;
  Split split_;
  Placement placement_ = Placement::kDevice;
  std::vector<StoredPicture> pictures_;
  std::vector<Label> host_labels_;
  Tensor pixels_;
  Tensor labels_;
};

}  // namespace rankfold
