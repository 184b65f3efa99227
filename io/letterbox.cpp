#include "io/letterbox.h"

#include <algorithm>
#include <cmath>

#include "io/batch.h"
#include "io/recipes.h"
#include "kernels/math/augment.h"

namespace rankfold {

Letterbox Letterbox::fit(ImageSize picture, int imgsz) {
  require(imgsz > 0 && imgsz % kInputMultiple == 0, "letterbox: {} is not a multiple of {}", imgsz,
          kInputMultiple);
  const double ratio = static_cast<double>(imgsz) / std::max(picture.width, picture.height);
  const auto scaled = [&](int side) {
    return std::max(1, static_cast<int>(std::nearbyint(side * ratio)));  // halves go to even
  };
  const ImageSize resized{scaled(picture.width), scaled(picture.height)};
  return {.original = picture,
          .ratio = ratio,
          .resized = resized,
          .padded = {round_up(resized.width, kInputMultiple),
                     round_up(resized.height, kInputMultiple)}};
}

Box Letterbox::to_original(const Box& box) const {
  const Tile tile = plain_recipe({.size = resized}, padded).tiles.items[0];
  const auto x = [&](float value) { return static_cast<float>((value - tile.left) / ratio); };
  const auto y = [&](float value) { return static_cast<float>((value - tile.top) / ratio); };
  return math::clip(
      {x(box.x1), y(box.y1), x(box.x2), y(box.y2)},
      {0, 0, static_cast<float>(original.width), static_cast<float>(original.height)});
}

PictureInput::PictureInput(const Device& device, int imgsz, DType precision)
    : imgsz_(imgsz), precision_(precision), recipe_(Tensor::allocate_array<Recipe>(device, 1)) {
  require_imgsz(imgsz);
  pixels_ = Tensor::allocate_array<uint8_t>(
      device, imgsz * imgsz * Image::kChannels + RenderSamples::kOverread);
}

Letterbox PictureInput::load(const Image& image) const {
  const Letterbox letterbox = Letterbox::fit(image.size(), imgsz_);
  pixels_.upload_array<uint8_t>(resize(image, letterbox.resized).rgb);
  const Recipe recipe = plain_recipe({.size = letterbox.resized}, letterbox.padded);
  recipe_.upload_array(std::span(&recipe, 1));
  return letterbox;
}

Tensor PictureInput::record(Tape& tape, Shape input_shape) const {
  return record_images(tape, pixels_, recipe_, input_shape, precision_);
}

}  // namespace rankfold
