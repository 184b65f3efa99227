// The ground of a scene: fields with a road, and perhaps a coast on one side of it, a runway on the
// other and a second road across.
#pragma once

#include <optional>

#include "io/scenes/painter.h"

namespace rankfold::scenes {

/// A straight strip along the x axis of its frame.
struct Strip {
  Frame frame;
  float half_width = 0;

  /// Negative on the strip.
  float distance(Point point) const { return std::abs(frame.to_local(point).imag()) - half_width; }
};

class Landscape {
 public:
  explicit Landscape(Random random);

  const std::vector<Strip>& roads() const { return roads_; }
  const std::optional<Strip>& runway() const { return runway_; }

  /// Each of these distances is negative on what it is measured from.
  float distance_to_water(Point point) const;
  float distance_to_paving(Point point) const;

  void paint(Painter& painter) const;

 private:
  void paint_fields(Painter& painter) const;
  void paint_water(Painter& painter) const;
  void paint_runway(Painter& painter, const Strip& runway) const;
  void paint_roads(Painter& painter) const;

  /// A factor around 1 that makes a surface look uneven.
  float mottling(Point point, float strength) const;

  Random random_;
  /// Which part of the noise this scene shows.
  Point noise_offset_;
  std::vector<Strip> roads_;
  std::optional<Strip> runway_;
  /// How far from the first road the water begins, on average.
  std::optional<float> shore_;
};

}  // namespace rankfold::scenes
