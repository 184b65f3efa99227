#include "kernels/augment.h"

#include <cmath>

#include "reference/augment.h"
#include "support/arrays.h"
#include "support/devices.h"
#include "support/instruction_sets.h"

namespace rankfold::test {
namespace {

using reference::LabelledBox;
using reference::LabelledPicture;

struct Case {
  int width = 64;
  int height = 64;
  int tiles = 4;
  /// Of a picture. Each side is drawn from 1 to this.
  int most_side = 64;
  int boxes = 12;
  bool turns = true;
  int batch = 3;
};

std::vector<Case> cases() {
  std::vector<Case> all{{.turns = false},
                        {},
                        {.width = 37, .height = 21, .most_side = 50, .batch = 1},
                        {.tiles = 1},
                        {.width = 9, .height = 7, .most_side = 2, .boxes = 0, .batch = 8},
                        {.boxes = 333, .batch = 2}};
  if (!is_simulated()) all.push_back({.width = 640, .height = 640, .most_side = 640, .batch = 1});
  return all;
}

/// Samples, each as a recipe and as the reference makes it, without a colour shift.
struct Samples {
  std::vector<uint8_t> pixels;
  std::vector<Label> labels;
  std::vector<Recipe> recipes;
  std::vector<LabelledPicture> expected;
};

LabelledPicture random_picture(const Case& c, Random& random) {
  const int width = 1 + random.below(c.most_side);
  const int height = 1 + random.below(c.most_side);
  LabelledPicture picture{Array({1, height, width, 3})};
  for (double& level : picture.pixels.values) level = random.below(256);
  for (int index = 0; index < c.boxes; ++index) {
    const float x = random.uniform(0, width);
    const float y = random.uniform(0, height);
    picture.boxes.push_back({x, y, random.uniform(x, width), random.uniform(y, height), index});
  }
  return picture;
}

Tile store(const LabelledPicture& picture, int left, int top, Shape canvas, Samples& samples) {
  const Shape& shape = picture.pixels.shape;
  const Tile tile{.first_byte = std::ssize(samples.pixels),
                  .width = shape.w,
                  .left = left,
                  .top = top,
                  .visible = {float(std::max(left, 0)), float(std::max(top, 0)),
                              float(std::min(left + shape.w, canvas.w)),
                              float(std::min(top + shape.h, canvas.h))},
                  .first_label = int(samples.labels.size()),
                  .label_count = int(picture.boxes.size())};
  samples.pixels.insert(samples.pixels.end(), picture.pixels.values.begin(),
                        picture.pixels.values.end());
  for (const LabelledBox& box : picture.boxes) {
    samples.labels.push_back(
        {{float(box.x1), float(box.y1), float(box.x2), float(box.y2)}, box.class_id});
  }
  return tile;
}

/// Brings the canvas's point (x, y) near the middle of the output.
reference::Warp random_warp(const Case& c, int x, int y, Random& random) {
  const double scale = random.uniform(0.3F, 1.7F);
  const double angle = c.turns ? random.uniform(-3.2F, 3.2F) : 0;
  const double shear = c.turns ? random.uniform(-0.3F, 0.3F) : 0;
  reference::Warp warp{{{scale * std::cos(angle), scale * std::sin(angle) + shear},
                        {-scale * std::sin(angle), scale * std::cos(angle)}},
                       scale,
                       c.width,
                       c.height};
  for (const int axis : {0, 1}) {
    double* row = warp.matrix[axis];
    row[2] =
        (axis == 0 ? c.width : c.height) * random.uniform(0.3F, 0.7F) - row[0] * x - row[1] * y;
  }
  return warp;
}

void set_maps(Recipe& recipe, const reference::Warp& warp, bool flips_x, bool flips_y) {
  const auto& m = warp.matrix;
  const double determinant = m[0][0] * m[1][1] - m[0][1] * m[1][0];
  const double sign_x = flips_x ? -1 : 1;
  const double sign_y = flips_y ? -1 : 1;
  const double x = flips_x * (warp.width - 1) - m[0][2];
  const double y = flips_y * (warp.height - 1) - m[1][2];
  recipe.pixel_to_canvas = {float(sign_x * m[1][1] / determinant),
                            float(-sign_y * m[0][1] / determinant),
                            float((m[1][1] * x - m[0][1] * y) / determinant),
                            float(-sign_x * m[1][0] / determinant),
                            float(sign_y * m[0][0] / determinant),
                            float((m[0][0] * y - m[1][0] * x) / determinant)};
  recipe.corner_to_output = {float(sign_x * m[0][0]),
                             float(sign_x * m[0][1]),
                             float(sign_x * m[0][2] + flips_x * warp.width),
                             float(sign_y * m[1][0]),
                             float(sign_y * m[1][1]),
                             float(sign_y * m[1][2] + flips_y * warp.height)};
  recipe.area_gain = float(warp.scale * warp.scale);
}

Samples random_samples(const Case& c, Random& random) {
  Samples samples;
  for (int sample = 0; sample < c.batch; ++sample) {
    LabelledPicture canvas = reference::grey_canvas(2 * c.width, 2 * c.height);
    const int x = c.width / 2 + random.below(c.width);
    const int y = c.height / 2 + random.below(c.height);
    Recipe& recipe = samples.recipes.emplace_back();
    for (int quarter = 0; quarter < c.tiles; ++quarter) {
      const LabelledPicture picture = random_picture(c, random);
      const int left = quarter % 2 == 0 ? x - picture.pixels.shape.w : x;
      const int top = quarter < 2 ? y - picture.pixels.shape.h : y;
      reference::paste(picture, left, top, canvas);
      recipe.tiles.push_back(store(picture, left, top, canvas.pixels.shape, samples));
    }
    const reference::Warp warp = random_warp(c, x, y, random);
    const bool flips_x = random.chance(0.5F);
    const bool flips_y = random.chance(0.5F);
    set_maps(recipe, warp, flips_x, flips_y);
    samples.expected.push_back(reference::flip(reference::warp(canvas, warp), flips_x, flips_y));
  }
  return samples;
}

/// Each value is a whole level over 255, and that level is the expected one, rounded.
testing::AssertionResult has_levels(const double* actual, const Array& expected, double slack) {
  for (size_t index = 0; index < expected.values.size(); ++index) {
    const float level = std::round(255 * actual[index]);
    if (actual[index] != level / 255 || std::abs(level - expected.values[index]) > 0.5 + slack) {
      return testing::AssertionFailure() << "element " << index << " is " << 255 * actual[index]
                                         << ", not " << expected.values[index];
    }
  }
  return testing::AssertionSuccess();
}

class Augment : public DeviceTest {
 protected:
  template <class T>
  Tensor upload(const std::vector<T>& values, int spare = 0) const {
    Tensor tensor = Tensor::allocate_array<T>(device(), int(values.size()) + spare);
    tensor.upload_array<T>(values);
    return tensor;
  }

  /// Also checks the fourth element of each pixel, and that a picture after the last is untouched.
  Array render(const Samples& samples, const Case& c, DType dtype = DType::kFloat32) const {
    const Shape shape{c.batch, c.height, c.width, 4};
    const Tensor all = to_tensor(device(), Array({c.batch + 1, c.height, c.width, 4}, NAN), dtype);
    const Tensor pixels = upload(samples.pixels, RenderSamples::kOverread);
    const Tensor recipes = upload(samples.recipes);
    run_op([=](Binder& bind) {
      View output = bind.write(all);
      output.shape = shape.with_channels(3);
      return RenderSamples{bind.read<uint8_t>(pixels), bind.read<Recipe>(recipes), output};
    });
    const std::vector<float> values = all.download();
    Array images(shape.with_channels(3));
    int64_t faults = 0;
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      if (index >= shape.elements()) {
        faults += !std::isnan(values[index]);
      } else if (index % 4 == 3) {
        faults += values[index] != 0;
      } else {
        images.values[index - index / 4] = values[index];
      }
    }
    EXPECT_EQ(faults, 0);
    return images;
  }

  std::vector<std::vector<Label>> transform(const Samples& samples, const Case& c,
                                            bool drops_remnants) const {
    const int capacity = c.tiles * c.boxes + 1;
    const Tensor stored = upload(samples.labels, 1);
    const Tensor recipes = upload(samples.recipes);
    const Tensor items = Tensor::allocate_array<Label>(device(), c.batch * capacity);
    const Tensor counts = upload(std::vector<int>(c.batch, -1));
    run_op([=](Binder& bind) {
      return TransformLabels{bind.read<Label>(stored),
                             bind.read<Recipe>(recipes),
                             {c.batch, c.height, c.width, 3},
                             drops_remnants,
                             {bind.write<Label>(items), bind.write<int>(counts), capacity}};
    });
    const std::vector<Label> all = items.download_array<Label>(c.batch * capacity);
    std::vector<std::vector<Label>> lists;
    for (const int count : counts.download_array<int>(c.batch)) {
      const Label* first = &all[lists.size() * capacity];
      lists.emplace_back(first, first + count);
    }
    return lists;
  }

  void check_pixels(const Case& c, Random& random) const {
    Samples samples = random_samples(c, random);
    const Array warped = render(samples, c);
    const int64_t elements = warped.shape.elements() / c.batch;
    // Coordinates are good to a few ulps of the canvas's side, and noise changes by 255 a pixel.
    const double slack = 255 * 4 * 0x1p-23 * 2 * c.width;
    for (int n = 0; n < c.batch; ++n) {
      EXPECT_TRUE(has_levels(&warped.values[n * elements], samples.expected[n].pixels, slack));
    }

    // A level that is rounded the other way can move the hue far, so the colour step is checked
    // from the kernel's own levels, with gains whose products are exact.
    const auto gain = [&] { return float(random.below(2048)) / 1024; };
    for (Recipe& recipe : samples.recipes) {
      recipe.colour = {random.uniform(-180, 180), gain(), gain()};
    }
    const Array shifted = render(samples, c);
    for (int n = 0; n < c.batch; ++n) {
      Array levels({1, c.height, c.width, 3});
      for (int64_t index = 0; index < elements; ++index) {
        levels.values[index] = std::round(255 * warped.values[n * elements + index]);
      }
      const auto [hue, saturation, value] = samples.recipes[n].colour;
      EXPECT_TRUE(has_levels(&shifted.values[n * elements],
                             reference::shift_colour(levels, hue, saturation, value), 1e-4));
    }

    Array rounded = shifted;
    for (double& value : rounded.values) value = float(BFloat16(float(value)));
    EXPECT_TRUE(render(samples, c, DType::kBFloat16).values == rounded.values);
  }
};
RANKFOLD_TEST_ON_EACH_DEVICE(Augment);

TEST_P(Augment, PixelsMatchABuiltCanvas) {
  Random random(1);
  for (const Case& c : cases()) {
    SCOPED_TRACE(testing::Message() << c.width << " x " << c.height << ", tiles " << c.tiles);
    check_pixels(c, random);
  }
}

TEST_P(Augment, EveryInstructionSetMatches) {
  if (device().is_cuda()) GTEST_SKIP() << "only the CPU has several";
  Random random(2);
  for_each_instruction_set(
      [&] { check_pixels({.width = 37, .height = 21, .most_side = 30}, random); });
}

TEST_P(Augment, LabelsMatchAndKeepTheirOrder) {
  Random random(3);
  size_t kept = 0;
  size_t stored = 0;
  for (const Case& c : cases()) {
    const Samples samples = random_samples(c, random);
    const std::vector<std::vector<Label>> lists = transform(samples, c, true);
    for (int n = 0; n < c.batch; ++n) {
      const std::vector<LabelledBox>& expected = samples.expected[n].boxes;
      ASSERT_EQ(lists[n].size(), expected.size());
      for (size_t index = 0; index < expected.size(); ++index) {
        const auto& [box, class_id] = lists[n][index];
        EXPECT_EQ(class_id, expected[index].class_id);
        EXPECT_NEAR(box.x1, expected[index].x1, 1e-3);
        EXPECT_NEAR(box.y1, expected[index].y1, 1e-3);
        EXPECT_NEAR(box.x2, expected[index].x2, 1e-3);
        EXPECT_NEAR(box.y2, expected[index].y2, 1e-3);
      }
      kept += expected.size();
    }
    stored += samples.labels.size();
    for (const std::vector<Label>& list : transform(samples, c, false)) {
      EXPECT_EQ(list.size(), c.tiles * c.boxes);
    }
  }
  EXPECT_GT(kept, stored / 10);
  EXPECT_LT(kept, stored - stored / 10);
}

TEST_P(Augment, APlainRecipeCopiesEveryLevelExactly) {
  LabelledPicture picture{Array({1, 16, 16, 3})};
  for (int index = 0; index < 768; ++index) picture.pixels.values[index] = index % 256;
  LabelledPicture canvas = reference::grey_canvas(27, 19);
  reference::paste(picture, 5, 1, canvas);
  Samples samples{.recipes = {Recipe{}}};
  samples.recipes[0].tiles.push_back(store(picture, 5, 1, canvas.pixels.shape, samples));
  const Array actual = render(samples, {.width = 27, .height = 19, .batch = 1});
  EXPECT_TRUE(has_levels(actual.values.data(), canvas.pixels, 0));
}

TEST_P(Augment, AMapThatIsNotFiniteGivesGrey) {
  const Case c{.width = 16, .height = 8, .batch = 2};
  Random random(4);
  Samples samples = random_samples(c, random);
  samples.recipes[0].pixel_to_canvas.xx = NAN;
  samples.recipes[1].pixel_to_canvas.y0 = INFINITY;
  for (const double value : render(samples, c).values) {
    ASSERT_TRUE(std::isnan(value) || value == 114.0F / 255) << value;
  }
}

}  // namespace
}  // namespace rankfold::test
