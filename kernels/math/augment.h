// One pixel and one label of an augmented sample. Colours are whole levels from 0 to 255 between
// the steps, as they would be if each step wrote an 8-bit picture.
#pragma once

#include "kernels/augment.h"
#include "kernels/math/scalar.h"

namespace rankfold::math {

inline constexpr float kCanvasGrey = 114;
/// Bilinear weights that fall short of 1 by no more than this are complete.
inline constexpr float kWeightRounding = 1e-6F;

template <class T>
struct Point {
  T x;
  T y;
};

template <class T>
struct Rgb {
  T red;
  T green;
  T blue;
};

/// Vectors have their own.
RANKFOLD_INLINE bool in_any_lane(bool condition) { return condition; }

template <class T>
RANKFOLD_INLINE T round_half_up(T value) {
  return floor(value + T(0.5F));
}

template <class T>
RANKFOLD_INLINE Point<T> apply(const Affine& map, Point<T> point) {
  return {mul_add(T(map.xx), point.x, mul_add(T(map.xy), point.y, T(map.x0))),
          mul_add(T(map.yx), point.x, mul_add(T(map.yy), point.y, T(map.y0)))};
}

/// Two columns, or rows, of a tile, and their weights in a bilinear sample.
template <class T>
struct Taps {
  T first;
  T second;
  T first_weight;
  T second_weight;
};

/// The taps always lie in [begin, end), so they can be fetched without a test. A weight falls with
/// the distance from `position`, so a tap that had to be moved gets none that is not its own.
template <class T>
RANKFOLD_INLINE Taps<T> taps_around(T position, float begin, float end) {
  const T zero(0.0F);
  const T one(1.0F);
  const T step(minimum(1.0F, end - begin - 1));
  const T first = clamp(floor(position), T(begin), T(end - 1) - step);
  const T second = first + step;
  return {first, second, maximum(zero, one - abs(position - first)),
          maximum(zero, step - abs(position - second))};
}

/// Whether a sample at `point` has a tap inside `box`.
template <class T>
RANKFOLD_INLINE bool reaches(Point<T> point, const Box& box) {
  const T gap_x = maximum(T(box.x1 - 1) - point.x, point.x - T(box.x2));
  const T gap_y = maximum(T(box.y1 - 1) - point.y, point.y - T(box.y2));
  return in_any_lane(maximum(gap_x, gap_y) < T(0.0F));
}

template <class T>
RANKFOLD_INLINE void add_weighted(Rgb<T>& sum, const Rgb<T>& colour, T weight) {
  sum = {mul_add(colour.red, weight, sum.red), mul_add(colour.green, weight, sum.green),
         mul_add(colour.blue, weight, sum.blue)};
}

/// The bilinear sample of the canvas for an output `pixel`: each tile adds its share, and the rest
/// is grey.
/// `fetch(tile, column, row)` returns a pixel of the tile's picture.
template <class T, class Fetch>
RANKFOLD_INLINE Rgb<T> sample_canvas(const Recipe& recipe, Point<T> pixel, const Fetch& fetch) {
  const Point<T> point = apply(recipe.pixel_to_canvas, pixel);
  Rgb<T> sum{T(0.0F), T(0.0F), T(0.0F)};
  T uncovered(1.0F);
  for (const Tile& tile : recipe.tiles) {
    const Box& visible = tile.visible;
    if (!reaches(point, visible)) continue;
    const auto left = static_cast<float>(tile.left);
    const auto top = static_cast<float>(tile.top);
    const Taps<T> x = taps_around(point.x - T(left), visible.x1 - left, visible.x2 - left);
    const Taps<T> y = taps_around(point.y - T(top), visible.y1 - top, visible.y2 - top);
    add_weighted(sum, fetch(tile, x.first, y.first), x.first_weight * y.first_weight);
    add_weighted(sum, fetch(tile, x.second, y.first), x.second_weight * y.first_weight);
    add_weighted(sum, fetch(tile, x.first, y.second), x.first_weight * y.second_weight);
    add_weighted(sum, fetch(tile, x.second, y.second), x.second_weight * y.second_weight);
    uncovered = uncovered - (x.first_weight + x.second_weight) * (y.first_weight + y.second_weight);
    if (!in_any_lane(uncovered > T(kWeightRounding))) break;
  }
  add_weighted(sum, {T(kCanvasGrey), T(kCanvasGrey), T(kCanvasGrey)}, uncovered);
  return {round_half_up(sum.red), round_half_up(sum.green), round_half_up(sum.blue)};
}

/// 8-bit HSV: 30 steps of hue lie between a primary colour and the secondary one next to it.
template <class T>
struct Hsv {
  static constexpr float kSector = 30;
  static constexpr float kCircle = 6 * kSector;

  /// Not reduced to one turn of the circle.
  T hue;
  T saturation;
  T value;
};

template <class T>
RANKFOLD_INLINE Hsv<T> to_hsv(const Rgb<T>& colour) {
  const auto& [red, green, blue] = colour;
  const T one(1.0F);
  const T value = maximum(red, maximum(green, blue));
  const T chroma = value - minimum(red, minimum(green, blue));
  const T sectors_times_chroma = select(value == red, green - blue,
                                        select(value == green, mul_add(T(2.0F), chroma, blue - red),
                                               mul_add(T(4.0F), chroma, red - green)));
  return {round_half_up(T(Hsv<T>::kSector) * sectors_times_chroma / maximum(chroma, one)),
          round_half_up(T(255.0F) * chroma / maximum(value, one)), value};
}

/// A channel is full within one sector of its own hue, and fades over the next.
template <class T>
RANKFOLD_INLINE T channel_of(const Hsv<T>& colour, float own_hue) {
  constexpr float kSector = Hsv<T>::kSector;
  constexpr float kCircle = Hsv<T>::kCircle;
  const T turn = colour.hue - T(own_hue);
  const T distance = abs(mul_add(round_half_up(turn * T(1 / kCircle)), T(-kCircle), turn));
  const T fade = clamp(distance - T(kSector), T(0.0F), T(kSector));
  const T fade_step = colour.value * colour.saturation * T(1 / (255 * kSector));
  return round_half_up(colour.value - fade * fade_step);
}

template <class T>
RANKFOLD_INLINE Rgb<T> to_rgb(const Hsv<T>& colour) {
  return {channel_of(colour, 0), channel_of(colour, 2 * Hsv<T>::kSector),
          channel_of(colour, 4 * Hsv<T>::kSector)};
}

template <class T>
RANKFOLD_INLINE Hsv<T> shifted(const Hsv<T>& colour, const ColourShift& shift) {
  return {colour.hue + T(floor(shift.hue_offset)),
          floor(minimum(colour.saturation * T(shift.saturation_gain), T(255.0F))),
          floor(minimum(colour.value * T(shift.value_gain), T(255.0F)))};
}

/// `level` / 255 to the last bit, without a division: the first product is exact.
template <class T>
RANKFOLD_INLINE T to_unit(T level) {
  constexpr float kHigh = 0x1.0101p-8F;
  constexpr auto kLow = static_cast<float>(1.0 / 255 - kHigh);
  return mul_add(level, T(kHigh), level * T(kLow));
}

template <class T>
RANKFOLD_INLINE Rgb<T> to_unit(const Rgb<T>& colour) {
  return {to_unit(colour.red), to_unit(colour.green), to_unit(colour.blue)};
}

RANKFOLD_INLINE Box clip(const Box& box, const Box& to) {
  return {clamp(box.x1, to.x1, to.x2), clamp(box.y1, to.y1, to.y2), clamp(box.x2, to.x1, to.x2),
          clamp(box.y2, to.y1, to.y2)};
}

/// The bounds of the four mapped corners.
RANKFOLD_INLINE Box apply(const Affine& map, const Box& box) {
  Box bounds{INFINITY, INFINITY, -INFINITY, -INFINITY};
  for (int corner = 0; corner < 4; ++corner) {
    const auto [x, y] =
        apply(map, Point<float>{corner % 2 == 0 ? box.x1 : box.x2, corner < 2 ? box.y1 : box.y2});
    bounds = {minimum(bounds.x1, x), minimum(bounds.y1, y), maximum(bounds.x2, x),
              maximum(bounds.y2, y)};
  }
  return bounds;
}

/// The part of a stored box that lies on the canvas.
RANKFOLD_INLINE Box on_canvas(const Tile& tile, const Box& box) {
  const auto left = static_cast<float>(tile.left);
  const auto top = static_cast<float>(tile.top);
  return clip({box.x1 + left, box.y1 + top, box.x2 + left, box.y2 + top}, tile.visible);
}

/// Whether too little of a box is left to learn from. `whole_area` is what it would cover if the
/// output had not cut it off.
RANKFOLD_INLINE bool is_remnant(const Box& box, float whole_area) {
  constexpr float kLeastSide = 2;
  constexpr float kMostSideRatio = 100;
  constexpr float kLeastAreaShare = 0.1F;
  const float shorter = minimum(box.width(), box.height());
  const float longer = maximum(box.width(), box.height());
  return !(whole_area > 0 && shorter > kLeastSide && longer < kMostSideRatio * shorter &&
           box.area() > kLeastAreaShare * whole_area);
}

struct MovedLabel {
  Label label;
  bool is_kept = false;
};

RANKFOLD_INLINE MovedLabel move_label(const TransformLabels& op, const Recipe& recipe,
                                      const Tile& tile, int index) {
  const Label& stored = op.stored[tile.first_label + index];
  const Box before = on_canvas(tile, stored.box);
  const Box output{0, 0, static_cast<float>(op.shape.w), static_cast<float>(op.shape.h)};
  const Box after = clip(apply(recipe.corner_to_output, before), output);
  return {{after, stored.class_id},
          !(op.drops_remnants && is_remnant(after, before.area() * recipe.area_gain))};
}

}  // namespace rankfold::math
