// Drawing detections onto a picture.
#pragma once

#include <span>
#include <string>

#include "io/image.h"
#include "kernels/labels.h"

namespace rankfold {

/// Outlines each box, given in the picture's pixels, in its class's colour, with a caption such as
/// "car 0.87". Earlier detections are drawn on top, and keep their caption where two would collide.
void draw_detections(Image& image, std::span<const Detection> detections,
                     std::span<const std::string> class_names);

}  // namespace rankfold
