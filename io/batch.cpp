#include "io/batch.h"

#include "kernels/augment.h"

namespace rankfold {

Tensor record_images(Tape& tape, const Tensor& pixels, const Tensor& recipes, Shape shape,
                     DType precision) {
  require(shape.c == Image::kChannels && shape.n == recipes.shape().w,
          "batch: {} recipes do not make RGB pictures of shape {}", recipes.shape().w,
          to_string(shape));
  Tensor images = Tensor::planned(shape, precision);
  tape.launch("input.render", [=](Binder& bind) {
    return RenderSamples{.pixels = bind.read<uint8_t>(pixels),
                         .recipes = bind.read<Recipe>(recipes),
                         .output = bind.write(images)};
  });
  return images;
}

Batch record_batch(Tape& tape, const PictureCache& cache, const Tensor& recipes,
                   const BatchFormat& format) {
  Batch batch{
      .images = record_images(tape, cache.pixels(), recipes, format.shape, format.precision),
      .labels = RaggedTensor<Label>::planned(format.shape.n, std::max(1, format.label_capacity))};
  tape.launch("input.labels", [=, stored = cache.labels(), output = batch.labels](Binder& bind) {
    return TransformLabels{.stored = bind.read<Label>(stored),
                           .recipes = bind.read<Recipe>(recipes),
                           .shape = format.shape,
                           .drops_remnants = format.drops_remnants,
                           .output = output.write(bind)};
  });
  return batch;
}

}  // namespace rankfold
