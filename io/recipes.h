// The recipes (kernels/augment.h) of plain and of randomly augmented samples.
#pragma once

#include <span>

#include "core/random.h"
#include "io/picture_cache.h"
#include "kernels/augment.h"

namespace rankfold {

/// Each range is uniform and symmetric. The names and defaults are Ultralytics'.
struct Augmentation {
  /// The chance that a sample is a mosaic of four pictures.
  float mosaic = 1;
  float degrees = 0;
  /// As a fraction of the input's side.
  float translate = 0.1F;
  /// Around 1.
  float scale = 0.5F;
  /// In degrees.
  float shear = 0;
  /// As a fraction of the colour circle.
  float hsv_h = 0.015F;
  /// Gains around 1.
  float hsv_s = 0.7F;
  float hsv_v = 0.4F;
  /// Chances.
  float flipud = 0;
  float fliplr = 0.5F;

  /// A plain, centred letterbox. Boxes with a side of 2 pixels or less are still left out.
  static Augmentation none() {
    return {
        .mosaic = 0, .translate = 0, .scale = 0, .hsv_h = 0, .hsv_s = 0, .hsv_v = 0, .fliplr = 0};
  }
};

/// A setting outside its range is an InputError.
void validate(const Augmentation& augmentation);

/// The picture, unchanged, in the middle of the output.
Recipe plain_recipe(const StoredPicture& picture, ImageSize output);

/// A square sample of side `imgsz` from `pictures[sample]` and, in a mosaic, any three partners.
Recipe random_recipe(std::span<const StoredPicture> pictures, int sample, int imgsz,
                     const Augmentation& augmentation, const Random& random);

}  // namespace rankfold
