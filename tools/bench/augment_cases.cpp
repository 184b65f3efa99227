// Making a training batch with the default augmentation.
#include "cases.h"
#include "io/recipes.h"

namespace rankfold::bench {
namespace {

/// The samples share as many pictures as there are samples: about the bytes that they read.
void record_mosaics(const Setting& setting, Tape& tape) {
  const int imgsz = setting.imgsz;
  const int picture_bytes = imgsz * imgsz * Image::kChannels;
  std::vector<StoredPicture> pictures(setting.batch);
  for (int index = 0; index < setting.batch; ++index) {
    pictures[index] = {.first_byte = int64_t{index} * picture_bytes, .size = {imgsz, imgsz}};
  }
  std::vector<Recipe> drawn(setting.batch);
  for (int index = 0; index < setting.batch; ++index) {
    drawn[index] = random_recipe(pictures, index, imgsz, {}, Random(index));
  }
  const Tensor recipes = Tensor::allocate_array<Recipe>(setting.device, setting.batch);
  recipes.upload_array<Recipe>(drawn);
  // Any bytes make a picture. One more word covers the kernel's overread.
  const Tensor pixels = setting.random({.n = setting.batch, .c = picture_bytes / 4 + 1},
                                       DType::kFloat32, Layout::kDense);
  const Tensor output =
      Tensor::allocate(setting.device, {setting.batch, imgsz, imgsz, 4}, setting.dtype);
  tape.launch("augment", [=](Binder& bind) {
    View images = bind.write(output);
    images.shape.c = Image::kChannels;
    return RenderSamples{bind.read<uint8_t>(pixels), bind.read<Recipe>(recipes), images};
  });
}

std::vector<Case> augment_cases(const Setting& setting) {
  return {{.name = "augment mosaic", .record = [=](Tape& tape) { record_mosaics(setting, tape); }}};
}

const Registration kRegistration(augment_cases);

}  // namespace
}  // namespace rankfold::bench
