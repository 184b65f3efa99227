#include "core/tensor.h"

#include <algorithm>

#include "core/error.h"

namespace rankfold {
namespace {

int stride_for(int channels, Layout layout) {
  if (layout == Layout::kDense) return channels;
  return channels <= 4 ? 4 : round_up(channels, 8);
}

/// Stands in for the address of a storage that has none yet, and is never dereferenced.
std::byte* placeholder_address() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<std::byte*>(uintptr_t{4096});
}

}  // namespace

std::string to_string(const Shape& shape) {
  return fmt::format("{}x{}x{}x{}", shape.n, shape.h, shape.w, shape.c);
}

bool Region::overlaps(const Region& other) const {
  const auto reach = [packet = 16 / size_of(storage->dtype)](ChannelRange range) {
    return ChannelRange{range.begin, round_up(range.end, packet)};
  };
  return storage == other.storage && first_element < other.end_element &&
         other.first_element < end_element &&
         !reach(channels).intersect(reach(other.channels)).empty();
}

bool Region::covers(const Region& other) const {
  return storage == other.storage && first_element <= other.first_element &&
         other.end_element <= end_element && channels.intersect(other.channels) == other.channels;
}

Tensor Tensor::planned(Shape shape, DType dtype, Layout layout) {
  require(std::min({shape.n, shape.h, shape.w, shape.c}) > 0, "tensor: shape {} is empty",
          to_string(shape));
  Tensor tensor;
  tensor.shape_ = shape;
  tensor.storage_ = std::make_shared<Storage>(
      Storage{.shape = shape, .dtype = dtype, .stride = stride_for(shape.c, layout)});
  return tensor;
}

Tensor Tensor::allocate(const Device& device, Shape shape, DType dtype, Layout layout,
                        Placement placement) {
  Tensor tensor = planned(shape, dtype, layout);
  Storage& storage = *tensor.storage_;
  const size_t bytes = storage.readable_bytes();
  storage.device = device;
  storage.memory = device.driver().allocate(bytes, placement);
  storage.address = storage.memory.get();
  device.driver().clear(storage.address, bytes);
  if (placement == Placement::kHost) device.synchronize();  // the host may read it at once
  return tensor;
}

Tensor Tensor::channels(ChannelRange range) const {
  require(!window_start_ && range.begin >= 0 && range.end <= shape_.c && !range.empty(),
          "tensor: cannot take channels [{}, {}) of {}", range.begin, range.end, to_string(shape_));
  Tensor slice = *this;
  slice.shape_.c = range.size();
  slice.first_channel_ += range.begin;
  return slice;
}

Tensor Tensor::window(int64_t first_element, Shape shape) const {
  require(!storage_->parent && view().stride == shape_.c, "tensor: a window needs a dense tensor");
  require(first_element >= 0 && first_element + shape.elements() <= shape_.elements(),
          "tensor: {} from element {} does not fit in {}", to_string(shape), first_element,
          to_string(shape_));
  Tensor part = *this;
  part.shape_ = shape;
  part.window_start_ = window_start_.value_or(0) + first_element;
  return part;
}

bool Tensor::can_be_embedded() const {
  return storage_->is_planned() && !storage_->parent && !window_start_ && shape_ == storage_->shape;
}

void Tensor::embed_in(const Tensor& whole, int first_channel) const {
  require(can_be_embedded(), "tensor: only a whole, planned tensor can be embedded, and only once");
  const Tensor place = whole.channels({first_channel, first_channel + shape_.c});
  require(place.shape_ == shape_ && place.dtype() == dtype(), "tensor: {} {} does not fit in {} {}",
          name_of(dtype()), to_string(shape_), name_of(whole.dtype()), to_string(whole.shape_));
  storage_->parent = place.storage_;
  storage_->channel_in_parent = place.first_channel_;
}

Region Tensor::region() const {
  Storage* root = storage_.get();
  if (window_start_) {
    return {root, *window_start_, *window_start_ + shape_.elements(), {0, root->shape.c}};
  }
  int channel = first_channel_;
  for (; root->parent; root = root->parent.get()) channel += root->channel_in_parent;
  return {root, 0, root->shape.pixels() * root->stride, {channel, channel + shape_.c}};
}

View Tensor::view() const {
  if (!storage_) return {};
  const Region part = region();
  std::byte* base = part.storage->address ? part.storage->address : placeholder_address();
  return {.data = base + (part.first_element + part.channels.begin) * size_of(dtype()),
          .shape = shape_,
          .stride = window_start_ ? shape_.c : part.storage->stride,
          .dtype = dtype()};
}

size_t Tensor::span_bytes() const {
  return ((shape_.pixels() - 1) * view().stride + shape_.c) * size_of(dtype());
}

Driver& Tensor::driver() const {
  const std::optional<Device>& device = region().storage->device;
  if (!device) throw std::invalid_argument("tensor: the host cannot reach a planned tensor");
  return device->driver();
}

void Tensor::write_bytes(const void* from, size_t bytes) const {
  require(bytes <= span_bytes(), "tensor: cannot write {} bytes to {}", bytes, to_string(shape_));
  if (bytes > 0) driver().copy(view().data, from, bytes);
}

void Tensor::read_bytes(void* to, size_t bytes) const {
  require(bytes <= span_bytes(), "tensor: cannot read {} bytes of {}", bytes, to_string(shape_));
  if (bytes > 0) driver().copy(to, view().data, bytes);
}

void Tensor::upload(std::span<const float> values) const {
  require(std::ssize(values) == shape_.elements() && dtype() != DType::kByte,
          "tensor: cannot fill {} {} with {} floats", name_of(dtype()), to_string(shape_),
          values.size());
  with_element_type(dtype(), [&]<class T>(T) {
    const int stride = view().stride;
    std::vector<T> staged(span_bytes() / sizeof(T));
    if (stride != shape_.c) read_bytes(staged.data(), span_bytes());  // keeps the neighbours
    for (int64_t pixel = 0; pixel < shape_.pixels(); ++pixel) {
      std::transform(&values[pixel * shape_.c], &values[pixel * shape_.c] + shape_.c,
                     &staged[pixel * stride], [](float value) { return T(value); });
    }
    write_bytes(staged.data(), span_bytes());
  });
}

std::vector<float> Tensor::download() const {
  require(dtype() != DType::kByte, "tensor: an array of structs is not made of floats");
  std::vector<float> values(shape_.elements());
  with_element_type(dtype(), [&]<class T>(T) {
    const int stride = view().stride;
    const std::vector<T> staged = download_array<T>(span_bytes() / sizeof(T));
    for (int64_t pixel = 0; pixel < shape_.pixels(); ++pixel) {
      std::transform(&staged[pixel * stride], &staged[pixel * stride] + shape_.c,
                     &values[pixel * shape_.c], [](T value) { return float(value); });
    }
  });
  return values;
}

}  // namespace rankfold
