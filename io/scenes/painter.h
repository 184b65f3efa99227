// A small anti-aliased vector painter. It works in scene units, whatever its size in pixels.
#pragma once

#include <complex>
#include <functional>
#include <vector>

#include "core/random.h"
#include "io/image.h"
#include "kernels/labels.h"

namespace rankfold::scenes {

/// A scene's side, in scene units.
inline constexpr float kSide = 160;

/// x + iy, so that a product turns and scales.
using Point = std::complex<float>;
using Polygon = std::vector<Point>;

/// A local system of coordinates: its point 1 lies at `origin + axis`.
struct Frame {
  Point origin;
  Point axis = 1;

  Point to_scene(Point local) const { return origin + local * axis; }
  Polygon to_scene(Polygon local) const;
  Point to_local(Point point) const { return (point - origin) * std::conj(axis) / std::norm(axis); }
};

Polygon rectangle(const Box& box);
Polygon circle(Point centre, float radius);
/// The outline whose half above the x axis is given.
Polygon mirrored(Polygon half);
Box bounds_of(const Polygon& polygon);
/// To the nearest edge; negative inside.
float signed_distance(const Polygon& polygon, Point point);

/// Levels from 0 to 255.
struct Colour {
  float red = 0;
  float green = 0;
  float blue = 0;

  Colour operator*(float gain) const { return {red * gain, green * gain, blue * gain}; }
};

/// From `from` at a `share` of 0 or less to `to` at 1 or more.
Colour mix(const Colour& from, const Colour& to, float share);

/// Smooth values from -1 to 1 that change over about one unit.
float noise(Point point);

using Shader = std::function<Colour(Point)>;

struct Brush {
  float opacity = 1;
  /// The width of the edge. It is never under one pixel.
  float softness = 0;
};

class Painter {
 public:
  explicit Painter(int pixels_a_side);

  /// Paints where `distance` is negative, within `bounds`. It must not overstate how far away the
  /// outline is.
  void fill(const Box& bounds, const std::function<float(Point)>& distance, const Shader& shader,
            Brush brush = {});
  void fill(const Polygon& polygon, const Shader& shader, Brush brush = {});
  void fill(const Polygon& polygon, const Colour& colour, Brush brush = {});

  /// As a camera would see it: with its own exposure, tint and grain.
  Image photograph(Random random) const;

 private:
  int side_;
  std::vector<Colour> pixels_;
};

}  // namespace rankfold::scenes
