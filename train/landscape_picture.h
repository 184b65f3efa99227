// A comparison of optimizers as a picture.
#pragma once

#include <string>

#include "train/landscape.h"

namespace rankfold::landscape {

/// All paths on one contour plot and each on a small one, or the curves of regret; with a legend.
std::string draw_as_svg(const Comparison& comparison);

}  // namespace rankfold::landscape
