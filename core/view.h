// What a kernel sees of a tensor: plain data, cheap to copy, valid on the tensor's device.
#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace rankfold {

/// NHWC extents. A convolution kernel is {outputs, height, width, inputs}.
struct Shape {
  int n = 1;
  int h = 1;
  int w = 1;
  int c = 1;

  RANKFOLD_INLINE int64_t pixels() const { return int64_t{n} * h * w; }
  RANKFOLD_INLINE int64_t elements() const { return pixels() * c; }
  RANKFOLD_INLINE Shape with_channels(int channels) const { return {n, h, w, channels}; }

  friend bool operator==(const Shape&, const Shape&) = default;
};

/// Channels `begin` up to, but not including, `end`.
struct ChannelRange {
  int begin = 0;
  int end = 0;

  RANKFOLD_INLINE int size() const { return end - begin; }
  RANKFOLD_INLINE bool empty() const { return end <= begin; }
  RANKFOLD_INLINE bool contains(int channel) const { return begin <= channel && channel < end; }
  RANKFOLD_INLINE ChannelRange shifted(int by) const { return {begin + by, end + by}; }
  RANKFOLD_INLINE ChannelRange intersect(ChannelRange other) const {
    return {begin > other.begin ? begin : other.begin, end < other.end ? end : other.end};
  }

  friend bool operator==(const ChannelRange&, const ChannelRange&) = default;
};

/// Pixels lie `stride` elements apart. What lies between one pixel's channels and the next pixel
/// belongs to other tensors or is uninitialised: it may be read, up to the next 16-byte boundary,
/// but never written, and its value must not reach a result.
struct View {
  void* data = nullptr;
  Shape shape;
  int stride = 0;
  DType dtype = DType::kFloat32;

  /// False for an optional operand that was left out.
  RANKFOLD_INLINE explicit operator bool() const { return data != nullptr; }

  template <class T>
  RANKFOLD_INLINE T* as() const {
    return static_cast<T*>(data);
  }

  template <class T>
  RANKFOLD_INLINE T* pixel(int64_t index) const {
    return as<T>() + index * stride;
  }

  template <class T>
  RANKFOLD_INLINE T* pixel(int image, int row, int column) const {
    return pixel<T>((int64_t{image} * shape.h + row) * shape.w + column);
  }

  /// Whether every pixel starts on a multiple of `bytes`.
  RANKFOLD_INLINE bool is_aligned(int bytes) const {
    return reinterpret_cast<uintptr_t>(data) % bytes == 0 && stride * size_of(dtype) % bytes == 0;
  }
};

}  // namespace rankfold
