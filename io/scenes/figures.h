// What stands on a scene's ground, seen from above.
#pragma once

#include <optional>

#include "io/scenes/painter.h"

namespace rankfold::scenes {

/// In a frame where it points along x, is 1 long and has its middle at the origin.
struct Figure {
  struct Part {
    Polygon outline;
    Colour colour;
    /// How much lighter its side towards the sun is, for each unit of distance from the middle.
    float roundness = 0;
  };

  /// Its body, from the bottom up. These cast the shadow and set the box.
  std::vector<Part> parts;
  /// The length of its shadow.
  float height = 0;
  /// What it leaves on the ground, which is no part of it.
  std::optional<Part> trace;

  Box bounds(const Frame& frame) const;

  /// `sun` is the unit vector along which shadows fall.
  void paint_ground(Painter& painter, const Frame& frame, Point sun) const;
  void paint_body(Painter& painter, const Frame& frame, Point sun) const;
};

Figure make_car(Random& random);
Figure make_boat(Random& random);
Figure make_plane(Random& random);
Figure make_silo(Random& random);
Figure make_house(Random& random);
Figure make_tree(Random& random);

}  // namespace rankfold::scenes
