// Contour lines of a function of two variables.
#pragma once

#include <vector>

namespace rankfold::landscape {

struct Point {
  double x = 0;
  double y = 0;
};

/// A function, and how to draw it.
struct Surface {
  double (*height)(Point) = nullptr;
  /// Opposite corners of the part that is shown.
  Point lowest;
  Point highest;
  Point minimum;
  /// The heights that get a contour.
  std::vector<double> levels;
};

/// The closed outlines of where the surface lies below `level`, by marching squares. Where they
/// leave the part that is shown, they close just outside it.
std::vector<std::vector<Point>> outlines_below(const Surface& surface, double level);

}  // namespace rankfold::landscape
