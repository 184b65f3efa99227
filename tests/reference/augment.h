// Augmentation one step after another, each on a whole picture of levels from 0 to 255.
#pragma once

#include <vector>

#include "reference/array.h"

namespace rankfold::reference {

struct LabelledBox {
  double x1 = 0;
  double y1 = 0;
  double x2 = 0;
  double y2 = 0;
  int class_id = 0;
};

/// `pixels` is {1, height, width, 3}.
struct LabelledPicture {
  Array pixels;
  std::vector<LabelledBox> boxes;
};

LabelledPicture grey_canvas(int width, int height);

/// Crops what does not fit, and drops boxes of which nothing is left.
void paste(const LabelledPicture& picture, int left, int top, LabelledPicture& canvas);

struct Warp {
  /// From the canvas to the output.
  double matrix[2][3] = {};
  double scale = 1;
  int width = 0;
  int height = 0;
};

/// Its levels are not rounded. Boxes of which too little is left are dropped.
LabelledPicture warp(const LabelledPicture& canvas, const Warp& by);

LabelledPicture flip(const LabelledPicture& picture, bool left_right, bool up_down);

/// Of whole levels, in 8-bit HSV. The result is not rounded.
Array shift_colour(const Array& pixels, double hue_offset, double saturation_gain,
                   double value_gain);

}  // namespace rankfold::reference
