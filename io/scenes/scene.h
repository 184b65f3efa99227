// One generated scene: a landscape, the objects to detect, and houses and trees between them.
#pragma once

#include <string_view>
#include <vector>

#include "core/random.h"
#include "io/image.h"
#include "kernels/labels.h"

namespace rankfold::scenes {

struct Scene {
  Image image;
  /// In fractions of the side.
  std::vector<Label> labels;
};

std::vector<std::string_view> class_names();

Scene make_scene(int size, const Random& random);

}  // namespace rankfold::scenes
