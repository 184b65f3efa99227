// YOLO label files: a row is `class cx cy w h` or a polygon, in fractions of the upright picture.
#pragma once

#include "io/formats/scan.h"

namespace rankfold {

LabelFormat yolo_label_format(int class_count);

}  // namespace rankfold
