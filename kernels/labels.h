// Boxes, and the ragged lists of them that a batch carries.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace rankfold {

/// Corners, in pixels.
struct Box {
  float x1 = 0;
  float y1 = 0;
  float x2 = 0;
  float y2 = 0;

  RANKFOLD_INLINE float width() const { return x2 - x1; }
  RANKFOLD_INLINE float height() const { return y2 - y1; }
  RANKFOLD_INLINE float area() const { return width() * height(); }

  friend bool operator==(const Box&, const Box&) = default;
};

struct Label {
  Box box;
  int class_id = 0;

  friend bool operator==(const Label&, const Label&) = default;
};

struct Detection {
  Box box;
  int class_id = 0;
  float confidence = 0;
};

/// A list for each picture of a batch, with room for `capacity` items in each.
template <class Item>
struct Ragged {
  Item* items = nullptr;
  int* counts = nullptr;
  int capacity = 0;

  RANKFOLD_INLINE Item* of(int image) const { return items + int64_t{image} * capacity; }
};

}  // namespace rankfold
