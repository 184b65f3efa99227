// A detector's input, and how it is made from recipes.
#pragma once

#include "core/tape.h"
#include "io/picture_cache.h"
#include "layers/ragged.h"

namespace rankfold {

/// Both sides of a detector's input are multiples of its coarsest stride.
inline constexpr int kInputMultiple = 32;

/// Planned tensors.
struct Batch {
  /// RGB in [0, 1], with a pixel stride of 4; the fourth element is zero.
  Tensor images;
  /// In the pixels of `images`.
  RaggedTensor<Label> labels;
};

struct BatchFormat {
  Shape shape;
  DType precision = DType::kFloat32;
  int label_capacity = 1;
  /// See `TransformLabels`.
  bool drops_remnants = false;
};

/// Records rendering an array of recipes from stored pixels.
Tensor record_images(Tape& tape, const Tensor& pixels, const Tensor& recipes, Shape shape,
                     DType precision);

/// Likewise, from a cache and with the labels.
Batch record_batch(Tape& tape, const PictureCache& cache, const Tensor& recipes,
                   const BatchFormat& format);

}  // namespace rankfold
