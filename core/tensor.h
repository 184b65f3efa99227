// Tensors: NHWC views of shared storage.
//
// A storage is either *allocated*, with memory of its own, or *planned*: it has no address until a
// `Program` gives it a place in an arena. Until then it can also be embedded in a wider storage,
// which is how a concatenation copies nothing.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/device.h"
#include "core/view.h"

namespace rankfold {

std::string to_string(const Shape& shape);

struct Storage {
  Shape shape;
  DType dtype = DType::kFloat32;
  int stride = 0;

  /// Set for an allocated storage only.
  std::optional<Device> device;
  Memory memory;
  std::byte* address = nullptr;

  /// Set once the storage has become some channels of a wider one.
  std::shared_ptr<Storage> parent;
  int channel_in_parent = 0;

  bool is_planned() const { return !device.has_value(); }

  /// Up to a 16-byte boundary, as `View` promises.
  size_t readable_bytes() const {
    return round_up<size_t>(shape.pixels() * stride * size_of(dtype), 16);
  }
};

/// The part of a storage that a tensor covers.
struct Region {
  Storage* storage = nullptr;
  int64_t first_element = 0;
  int64_t end_element = 0;
  ChannelRange channels;

  /// Counts the channels up to the next 16-byte boundary, which a kernel may read (see `View`).
  bool overlaps(const Region& other) const;
  bool covers(const Region& other) const;
};

enum class Layout {
  /// Pixels start on 16-byte boundaries, as vector loads want. Up to 4 channels take 4 elements.
  kPadded,
  kDense,
};

class Tensor {
 public:
  Tensor() = default;

  static Tensor planned(Shape shape, DType dtype, Layout layout = Layout::kPadded);

  /// Filled with zeros.
  static Tensor allocate(const Device& device, Shape shape, DType dtype,
                         Layout layout = Layout::kDense, Placement placement = Placement::kDevice);

  /// An array of plain structs, with one in each pixel.
  template <class T>
  static Tensor planned_array(int count) {
    return planned({.w = count, .c = sizeof(T)}, DType::kByte, Layout::kDense);
  }
  template <class T>
  static Tensor allocate_array(const Device& device, int count,
                               Placement placement = Placement::kDevice) {
    return allocate(device, {.w = count, .c = sizeof(T)}, DType::kByte, Layout::kDense, placement);
  }

  explicit operator bool() const { return storage_ != nullptr; }
  const Shape& shape() const { return shape_; }
  DType dtype() const { return storage_->dtype; }

  Tensor channels(ChannelRange range) const;

  /// Consecutive elements of a dense tensor, seen as a dense tensor of the given shape.
  Tensor window(int64_t first_element, Shape shape) const;

  /// Whether this is all of a planned storage that is not yet part of another.
  bool can_be_embedded() const;

  /// Makes this tensor, and every view of it, the channels of `whole` from `first_channel` on.
  void embed_in(const Tensor& whole, int first_channel) const;

  Region region() const;

  /// While a storage has no place, its views have the right alignment but point nowhere.
  View view() const;

  /// Copies to and from the host wait for the device. Floating-point tensors convert from and to
  /// dense NHWC floats; arrays copy their first `values.size()` or `count` structs.
  void upload(std::span<const float> values) const;
  std::vector<float> download() const;

  template <class T>
  void upload_array(std::span<const T> values) const {
    write_bytes(values.data(), values.size_bytes());
  }
  template <class T>
  std::vector<T> download_array(size_t count) const {
    std::vector<T> values(count);
    read_bytes(values.data(), count * sizeof(T));
    return values;
  }

 private:
  size_t span_bytes() const;
  Driver& driver() const;
  void write_bytes(const void* from, size_t bytes) const;
  void read_bytes(void* to, size_t bytes) const;

  std::shared_ptr<Storage> storage_;
  Shape shape_;
  int first_channel_ = 0;
  std::optional<int64_t> window_start_;
};

}  // namespace rankfold
