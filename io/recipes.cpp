#include "io/recipes.h"

#include <cmath>
#include <numbers>

#include "core/error.h"
#include "kernels/math/augment.h"

namespace rankfold {
namespace {

constexpr float kRadiansPerDegree = std::numbers::pi_v<float> / 180;

/// `first`, then `second`.
Affine then(const Affine& first, const Affine& second) {
  const auto [x0, y0] = math::apply(second, math::Point<float>{first.x0, first.y0});
  return {.xx = second.xx * first.xx + second.xy * first.yx,
          .xy = second.xx * first.xy + second.xy * first.yy,
          .x0 = x0,
          .yx = second.yx * first.xx + second.yy * first.yx,
          .yy = second.yx * first.xy + second.yy * first.yy,
          .y0 = y0};
}

Affine inverse(const Affine& map) {
  const float determinant = map.xx * map.yy - map.xy * map.yx;
  return then({.x0 = -map.x0, .y0 = -map.y0}, {.xx = map.yy / determinant,
                                               .xy = -map.xy / determinant,
                                               .yx = -map.yx / determinant,
                                               .yy = map.xx / determinant});
}

/// Turns a coordinate c into `extent` - c on the chosen axes.
Affine mirror(bool in_x, bool in_y, float extent) {
  return {.xx = in_x ? -1.0F : 1.0F,
          .x0 = in_x ? extent : 0,
          .yy = in_y ? -1.0F : 1.0F,
          .y0 = in_y ? extent : 0};
}

Tile place(const StoredPicture& picture, int left, int top, ImageSize canvas) {
  const auto corners = [](int x, int y, ImageSize size) {
    return Box{static_cast<float>(x), static_cast<float>(y), static_cast<float>(x + size.width),
               static_cast<float>(y + size.height)};
  };
  return {.first_byte = picture.first_byte,
          .width = picture.size.width,
          .left = left,
          .top = top,
          .visible = math::clip(corners(left, top, picture.size), corners(0, 0, canvas)),
          .first_label = picture.first_label,
          .label_count = picture.label_count};
}

/// The sample and three partners meet at a point in the middle half of a canvas of twice the side.
Recipe mosaic_recipe(std::span<const StoredPicture> pictures, int sample, int imgsz,
                     Random random) {
  const int x = imgsz / 2 + random.below(imgsz);
  const int y = imgsz / 2 + random.below(imgsz);
  Recipe recipe;
  for (int quarter = 0; quarter < Recipe::kMostTiles; ++quarter) {
    const StoredPicture& picture =
        pictures[quarter == 0 ? sample : random.below(static_cast<int>(pictures.size()))];
    recipe.tiles.push_back(place(picture, quarter % 2 == 0 ? x - picture.size.width : x,
                                 quarter < 2 ? y - picture.size.height : y,
                                 {2 * imgsz, 2 * imgsz}));
  }
  return recipe;
}

float within(float limit, Random& random) { return random.uniform(-limit, limit); }

/// Scales, turns and shears the canvas about its centre, moves that to near the output's, and
/// flips.
void add_warp(Recipe& recipe, float canvas_side, float side, const Augmentation& augmentation,
              Random random) {
  const float scale = 1 + within(augmentation.scale, random);
  const float angle = within(augmentation.degrees, random) * kRadiansPerDegree;
  const float cosine = scale * std::cos(angle);
  const float sine = scale * std::sin(angle);
  const Affine to_centre{.x0 = -canvas_side / 2, .y0 = -canvas_side / 2};
  const Affine turn{.xx = cosine, .xy = sine, .yx = -sine, .yy = cosine};
  const Affine shear{.xy = std::tan(within(augmentation.shear, random) * kRadiansPerDegree),
                     .yx = std::tan(within(augmentation.shear, random) * kRadiansPerDegree)};
  const Affine move{.x0 = side * (0.5F + within(augmentation.translate, random)),
                    .y0 = side * (0.5F + within(augmentation.translate, random))};
  const Affine warp = then(then(then(to_centre, turn), shear), move);

  const bool flips_y = random.chance(augmentation.flipud);
  const bool flips_x = random.chance(augmentation.fliplr);
  // The last pixel has the index side - 1, but its far edge lies at side.
  recipe.pixel_to_canvas = then(mirror(flips_x, flips_y, side - 1), inverse(warp));
  recipe.corner_to_output = then(warp, mirror(flips_x, flips_y, side));
  recipe.area_gain = scale * scale;
}

ColourShift random_colour_shift(const Augmentation& augmentation, Random random) {
  return {.hue_offset = math::Hsv<float>::kCircle * within(augmentation.hsv_h, random),
          .saturation_gain = 1 + within(augmentation.hsv_s, random),
          .value_gain = 1 + within(augmentation.hsv_v, random)};
}

}  // namespace

void validate(const Augmentation& augmentation) {
  const auto check = [](const char* name, float value, float most) {
    require_input(value >= 0 && value <= most, "{} must be from 0 to {}, not {}", name, most,
                  value);
  };
  check("mosaic", augmentation.mosaic, 1);
  check("degrees", augmentation.degrees, 180);
  check("translate", augmentation.translate, 1);
  // A scale of 0, or a shear of 45 degrees on both axes, would flatten the picture to a line.
  check("scale", augmentation.scale, 0.99F);
  check("shear", augmentation.shear, 44);
  check("hsv_h", augmentation.hsv_h, 1);
  check("hsv_s", augmentation.hsv_s, 1);
  check("hsv_v", augmentation.hsv_v, 1);
  check("flipud", augmentation.flipud, 1);
  check("fliplr", augmentation.fliplr, 1);
}

Recipe plain_recipe(const StoredPicture& picture, ImageSize output) {
  Recipe recipe;
  recipe.tiles.push_back(place(picture, (output.width - picture.size.width) / 2,
                               (output.height - picture.size.height) / 2, output));
  return recipe;
}

Recipe random_recipe(std::span<const StoredPicture> pictures, int sample, int imgsz,
                     const Augmentation& augmentation, const Random& random) {
  // Each step has a stream of its own, so that changing one setting leaves the other draws alone.
  const bool is_mosaic = random.fork("mosaic").chance(augmentation.mosaic);
  Recipe recipe = is_mosaic ? mosaic_recipe(pictures, sample, imgsz, random.fork("tiles"))
                            : plain_recipe(pictures[sample], {imgsz, imgsz});
  const auto side = static_cast<float>(imgsz);
  add_warp(recipe, is_mosaic ? 2 * side : side, side, augmentation, random.fork("warp"));
  recipe.colour = random_colour_shift(augmentation, random.fork("colour"));
  return recipe;
}

}  // namespace rankfold
