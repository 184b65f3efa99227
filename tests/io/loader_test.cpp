#include <algorithm>
#include <cmath>
#include <set>

#include "io/eval_loader.h"
#include "io/letterbox.h"
#include "io/parallel.h"
#include "io/train_loader.h"
#include "pictures.h"
#include "support/devices.h"

namespace rankfold::test {
namespace {

constexpr int kImgsz = 64;

/// One picture of a batch.
struct Input {
  ImageSize size;
  /// Four for each pixel.
  std::vector<float> values;
  std::vector<Label> labels;

  const float* pixel(int x, int y) const { return &values[4 * (y * size.width + x)]; }

  friend bool operator==(const Input&, const Input&) = default;
};

/// Whether the input is exactly `image` at (left, top), on grey.
bool shows(const Input& input, const Image& image, int left, int top) {
  std::vector<float> expected;
  for (int y = -top; y < input.size.height - top; ++y) {
    for (int x = -left; x < input.size.width - left; ++x) {
      const bool is_inside = x >= 0 && y >= 0 && x < image.width && y < image.height;
      for (int c = 0; c < 3; ++c)
        expected.push_back((is_inside ? image.pixel(x, y)[c] : 114) / 255.0F);
      expected.push_back(0);
    }
  }
  return input.values == expected;
}

/// An fp32 batch's program. Its planned tensors have buffers of their own, which outlast a replay.
class Replayer {
 public:
  Replayer(const Device& device, const std::function<Batch(Tape&)>& record)
      : arena_(device, true), tape_(device), batch_(record(tape_)), program_(tape_, arena_) {}

  std::vector<Input> next(bool with_labels = true) {
    program_.replay();
    const View images = batch_.images.view();
    const ImageSize size{images.shape.w, images.shape.h};
    std::vector<Input> inputs;
    for (int n = 0; n < images.shape.n; ++n) {
      inputs.push_back({size, fetch(images.pixel<float>(n, 0, 0), 4 * size.pixels())});
      if (!with_labels) continue;
      Binder binder;
      const Ragged<Label> labels = batch_.labels.read(binder);
      inputs.back().labels = fetch(labels.of(n), fetch(labels.counts + n, 1)[0]);
    }
    return inputs;
  }

 private:
  template <class T>
  std::vector<T> fetch(const T* from, int64_t count) const {
    std::vector<T> values(count);
    if (count > 0) arena_.device().driver().copy(values.data(), from, count * sizeof(T));
    return values;
  }

  Arena arena_;
  Tape tape_;
  Batch batch_;
  Program program_;
};

class Loader : public DeviceTest {
 protected:
  void add_sample(const Image& image, std::vector<Label> labels) {
    const auto file = write_picture(folder, fmt::format("{}.png", split.samples.size()), image);
    split.samples.push_back({file, image.size(), std::move(labels)});
  }

  /// Each has one box, whose class is the sample's index.
  void add_noise_samples(const std::vector<ImageSize>& sizes) {
    for (const ImageSize size : sizes) {
      const auto index = static_cast<int>(split.samples.size());
      add_sample(noise_image(size, index),
                 {{{0, 0, size.width / 2.0F, size.height / 4.0F}, index}});
    }
  }

  static std::vector<Input> take_epoch(const PictureCache& cache, const TrainLoader& loader,
                                       int batch) {
    std::vector<Input> inputs;
    for (const int count : {batch, loader.size() % batch}) {
      if (count == 0) break;
      Replayer step(cache.device(), [&](Tape& tape) { return loader.record_next(tape, count); });
      while (std::ssize(inputs) + count <= loader.size()) {
        std::ranges::move(step.next(), std::back_inserter(inputs));
      }
    }
    return inputs;
  }

  static std::vector<Input> train_epoch(const PictureCache& cache, TrainLoader::Options options,
                                        int epoch = 0, int batch = 2, bool mosaic = true) {
    options.imgsz = kImgsz;
    const TrainLoader loader(cache, options);
    loader.begin_epoch(epoch, mosaic);
    return take_epoch(cache, loader, batch);
  }

  ScratchFolder folder;
  Split split;
};
RANKFOLD_TEST_ON_EACH_DEVICE(Loader);

TEST_P(Loader, WithoutAugmentationAnEpochIsEveryPictureLetterboxed) {
  add_noise_samples({{64, 64}, {64, 37}, {128, 90}, {21, 32}, {100, 33}});
  const ImageSize loaded[] = {{64, 64}, {64, 37}, {64, 45}, {42, 64}, {64, 22}};
  const PictureCache cache(device(), split, {.imgsz = kImgsz});
  std::set<int> seen;
  for (const Input& input : train_epoch(cache, {.augmentation = Augmentation::none()})) {
    ASSERT_EQ(input.labels.size(), 1);
    const auto [box, sample] = input.labels[0];
    seen.insert(sample);
    const ImageSize size = loaded[sample];
    const int left = (kImgsz - size.width) / 2;
    const int top = (kImgsz - size.height) / 2;
    EXPECT_TRUE(shows(input, resize(read_image(split.samples[sample].picture), size), left, top));
    EXPECT_EQ(box.x1, left);
    EXPECT_EQ(box.y1, top);
    EXPECT_FLOAT_EQ(box.x2, left + size.width / 2.0F);
    EXPECT_FLOAT_EQ(box.y2, top + size.height / 4.0F);
  }
  EXPECT_EQ(seen.size(), 5);
  EXPECT_EQ(cache.count_boxes_under(10), 2);
}

TEST_P(Loader, SamplesDependOnSeedAndEpochAlone) {
  add_noise_samples({{64, 64}, {64, 37}, {50, 90}, {21, 32}, {70, 33}});
  const PictureCache cache(device(), split, {.imgsz = kImgsz});
  const std::vector<Input> inputs = train_epoch(cache, {.seed = 1}, 3, 2);
  EXPECT_TRUE(inputs == train_epoch(cache, {.seed = 1}, 3, 5));
  EXPECT_FALSE(inputs == train_epoch(cache, {.seed = 2}, 3, 5));
  EXPECT_FALSE(inputs == train_epoch(cache, {.seed = 1}, 4, 5));
  EXPECT_TRUE(train_epoch(cache, {.seed = 1}, 3, 5, false) ==
              train_epoch(cache, {.seed = 1, .augmentation = {.mosaic = 0}}, 3, 5));

  const PictureCache on_host(device(), split, {.imgsz = kImgsz, .device_budget = 1000});
  EXPECT_EQ(cache.placement(), Placement::kDevice);
  EXPECT_EQ(on_host.placement(), Placement::kHost);
  EXPECT_TRUE(inputs == train_epoch(on_host, {.seed = 1}, 3, 5));
  if (device().is_cuda()) return;
  for (const int threads : {1, 3}) {
    const PictureCache threaded(Device::cpu(threads), split, {.imgsz = kImgsz});
    EXPECT_TRUE(inputs == train_epoch(threaded, {.seed = 1}, 3, 5));
  }
}

TEST_P(Loader, BoxesFollowTheirPixels) {
  // Each picture is black but for its box, which is full in the channel of its class.
  for (int index = 0; index < 3; ++index) {
    Image image = Image::filled({64, 48});
    const int left = 4 + 12 * index;
    for (int y = 6; y < 26; ++y) {
      for (int x = left; x < left + 28; ++x) image.pixel(x, y)[index] = 255;
    }
    add_sample(image, {{{float(left), 6, float(left + 28), 26}, index}});
  }
  const PictureCache cache(device(), split, {.imgsz = kImgsz});
  Augmentation augmentation{
      .mosaic = 0, .degrees = 180, .scale = 0.2F, .shear = 5, .hsv_h = 0, .hsv_s = 0, .hsv_v = 0};
  augmentation.flipud = 0.5F;
  int checked = 0;
  for (int epoch = 0; epoch < 8; ++epoch) {
    for (const Input& input : train_epoch(cache, {.augmentation = augmentation}, epoch, 3)) {
      ASSERT_EQ(input.labels.size(), 1);
      const auto [box, channel] = input.labels[0];
      if (box.x1 == 0 || box.y1 == 0 || box.x2 == kImgsz || box.y2 == kImgsz) continue;
      Box lit{kImgsz, kImgsz, 0, 0};
      for (int y = 0; y < kImgsz; ++y) {
        for (int x = 0; x < kImgsz; ++x) {
          if (input.pixel(x, y)[channel] < 0.5F) continue;
          lit = {std::min<float>(lit.x1, x), std::min<float>(lit.y1, y),
                 std::max<float>(lit.x2, x + 1), std::max<float>(lit.y2, y + 1)};
        }
      }
      // One map moves pixels' indices and boxes' corners, so a half turn parts them by a pixel.
      // A turned corner lights up to one pixel less.
      EXPECT_LT(std::max({std::abs(lit.x1 - box.x1), std::abs(lit.y1 - box.y1),
                          std::abs(lit.x2 - box.x2), std::abs(lit.y2 - box.y2)}),
                2.5);
      ++checked;
    }
  }
  EXPECT_GE(checked, 8);
}

TEST_P(Loader, ACrowdedPictureLosesNoBoxInAMosaic) {
  std::vector<Label> labels(5000, {{1, 1, 7, 7}});
  add_sample(noise_image({8, 8}), labels);
  const PictureCache cache(device(), split, {.imgsz = 8});
  Augmentation mosaic = Augmentation::none();
  mosaic.mosaic = 1;
  const std::vector<Input> inputs = train_epoch(cache, {.seed = 1, .augmentation = mosaic}, 0, 1);
  EXPECT_EQ(inputs[0].labels.size(), 20000);
}

TEST_P(Loader, ValidationBatchesAreSortedRectangles) {
  add_noise_samples({{40, 128}, {128, 72}, {128, 128}, {128, 30}, {128, 100}});
  const PictureCache cache(device(), split, {.imgsz = 128});
  const EvalLoader loader(cache, {.imgsz = 128, .batch = 2});
  const Shape shapes[] = {{2, 96, 160, 3}, {2, 160, 160, 3}, {1, 160, 64, 3}};
  std::vector<int> order;
  ASSERT_EQ(loader.batches().size(), 3);
  for (int pass = 0; pass < 2; ++pass, loader.rewind()) {
    for (int index = 0; index < 3; ++index) {
      const EvalBatch& batch = loader.batches()[index];
      ASSERT_EQ(batch.shape, shapes[index]);
      const std::vector<Input> inputs = Replayer(device(), [&](Tape& tape) {
                                          return loader.record_next(tape, batch.shape);
                                        }).next();
      for (int n = 0; n < batch.shape.n; ++n) {
        const auto& [sample, labels] = batch.pictures[n];
        const Image image = read_image(split.samples[sample].picture);
        const int left = (batch.shape.w - image.width) / 2;
        const int top = (batch.shape.h - image.height) / 2;
        EXPECT_TRUE(shows(inputs[n], image, left, top));
        const Box box{float(left), float(top), left + image.width / 2.0F,
                      top + image.height / 4.0F};
        EXPECT_EQ(labels, (std::vector<Label>{{box, sample}}));
        EXPECT_EQ(inputs[n].labels, labels);
        order.push_back(sample);
      }
    }
  }
  EXPECT_EQ(order, (std::vector{3, 1, 4, 2, 0, 3, 1, 4, 2, 0}));
  EXPECT_EQ(EvalLoader(cache, {.imgsz = 128, .rectangular = false}).batches()[0].shape,
            (Shape{5, 128, 128, 3}));
}

TEST_P(Loader, TheCacheNamesAPictureThatDoesNotDecode) {
  add_noise_samples({{64, 64}, {64, 37}, {40, 64}});
  folder.write("1.png", content_of(folder / "1.png").substr(0, 1000));
  const PictureCache cache(device(), split, {.imgsz = kImgsz});
  ASSERT_EQ(cache.size(), 2);
  EXPECT_EQ(cache.split().samples[1].picture, folder / "2.png");
  EXPECT_EQ(cache.labels_of(1)[0].class_id, 2);
  ASSERT_EQ(cache.split().problems.size(), 1);
  EXPECT_THAT(to_string(cache.split().problems[0]),
              testing::HasSubstr("1.png: left out: the file is cut off"));

  const auto fill = [&](const PictureCache::Options& options) {
    return PictureCache(device(), split, options).size();
  };
  RANKFOLD_EXPECT_REFUSAL(fill({.device_budget = 1000, .host_budget = 1000}), "lower imgsz");
  RANKFOLD_EXPECT_REFUSAL(fill({.imgsz = 0}), "imgsz");
  split.samples = {split.samples[1]};
  RANKFOLD_EXPECT_REFUSAL(fill({}), "no picture", "1.png");
}

TEST_P(Loader, OneProgramServesEveryPictureOfAShape) {
  const PictureInput input(device(), kImgsz, DType::kFloat32);
  Replayer replayer(device(),
                    [&](Tape& tape) { return Batch{input.record(tape, {1, 32, 64, 3})}; });
  for (const ImageSize size : {ImageSize{200, 90}, ImageSize{16, 3}, ImageSize{500, 1}}) {
    const Image image = noise_image(size);
    const Letterbox letterbox = input.load(image);
    ASSERT_EQ(letterbox.input_shape(), (Shape{1, 32, 64, 3}));
    EXPECT_TRUE(shows(replayer.next(false)[0], resize(image, letterbox.resized), 0,
                      (32 - letterbox.resized.height) / 2));
  }
}

TEST(Letterbox, PadsLeastAndMapsBoxesBack) {
  const Letterbox letterbox = Letterbox::fit({1360, 765}, 640);
  EXPECT_EQ(letterbox.resized, (ImageSize{640, 360}));
  EXPECT_EQ(letterbox.padded, (ImageSize{640, 384}));
  EXPECT_EQ(letterbox.to_original({8, 20, 320, 380}), (Box{17, 17, 680, 765}));
  EXPECT_EQ(Letterbox::fit({5, 128}, 64).resized, (ImageSize{2, 64}));
  EXPECT_EQ(loaded_size({5, 128}, 64), (ImageSize{3, 64}));
}

TEST(Recipes, DrawsSpanTheirRanges) {
  const std::vector<StoredPicture> pictures{{0, {64, 40}}, {1, {30, 64}}, {2, {64, 64}}};
  std::map<std::string, std::vector<float>> draws;
  for (int index = 0; index < 2000; ++index) {
    const Recipe recipe = random_recipe(pictures, 1, kImgsz, {}, Random(index));
    ASSERT_EQ(recipe.tiles.size, 4);
    const auto& [first, second, third, last] = recipe.tiles.items;
    ASSERT_EQ(first.first_byte, 1);
    ASSERT_TRUE(first.visible.x2 == last.left && first.visible.y2 == last.top &&
                second.left == last.left && second.visible.y2 == last.top &&
                third.visible.x2 == last.left && third.top == last.top);
    const Affine& map = recipe.corner_to_output;
    ASSERT_FLOAT_EQ(recipe.area_gain, map.yy * map.yy);
    draws["meeting point"].push_back(last.left);
    draws["partner"].push_back(last.first_byte);
    draws["scale"].push_back(map.yy);
    draws["is flipped"].push_back(map.xx < 0);
    draws["centre"].push_back((map.yy * kImgsz + map.y0) / kImgsz);
    draws["hue"].push_back(recipe.colour.hue_offset);
    draws["saturation"].push_back(recipe.colour.saturation_gain);
    draws["value"].push_back(recipe.colour.value_gain);
  }
  const std::tuple<std::string, float, float> ranges[] = {
      {"meeting point", 32, 95}, {"partner", 0, 2},  {"scale", 0.5, 1.5},      {"is flipped", 0, 1},
      {"centre", 0.4, 0.6},      {"hue", -2.7, 2.7}, {"saturation", 0.3, 1.7}, {"value", 0.6, 1.4}};
  for (const auto& [name, low, high] : ranges) {
    const std::vector<float>& values = draws[name];
    double sum = 0;
    for (const float value : values) sum += value;
    EXPECT_NEAR(std::ranges::min(values), low, 0.01 * (high - low)) << name;
    EXPECT_NEAR(std::ranges::max(values), high, 0.01 * (high - low)) << name;
    EXPECT_NEAR(sum / values.size(), (low + high) / 2, 0.04 * (high - low)) << name;
  }
  RANKFOLD_EXPECT_REFUSAL(validate({.scale = 1}), "scale");
  RANKFOLD_EXPECT_REFUSAL(validate({.hsv_h = NAN}), "hsv_h");
}

TEST(Parallel, RethrowsTheFirstFailure) {
  const auto fail_from_40 = [](int64_t index) { require_input(index < 40, "index {}", index); };
  RANKFOLD_EXPECT_REFUSAL(for_each_in_parallel(100, fail_from_40), "index 40");
}

}  // namespace
}  // namespace rankfold::test
