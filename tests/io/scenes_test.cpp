#include "io/scenes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "io/dataset.h"
#include "io/scenes/figures.h"
#include "io/scenes/scene.h"
#include "pictures.h"

namespace rankfold::test {
namespace {

TEST(Scenes, MakeACleanDataSet) {
  const ScratchFolder folder;
  const DetectionDataset dataset =
      open_dataset(write_scenes(folder / "set", {.train_count = 24, .val_count = 2, .size = 80}));
  EXPECT_THAT(dataset.class_names, testing::ElementsAre("car", "boat", "plane", "silo"));
  const Split train = dataset.read(SplitName::kTrain);
  EXPECT_EQ(train.samples.size(), 24);
  EXPECT_TRUE(train.problems.empty());
  std::set<int> classes;
  for (const Sample& sample : train.samples) {
    EXPECT_EQ(sample.size, (ImageSize{80, 80}));
    EXPECT_TRUE(sample.labels.size() >= 4 && sample.labels.size() <= 10) << sample.picture;
    for (const auto& [box, class_id] : sample.labels) {
      classes.insert(class_id);
      const float length = std::max(box.width(), box.height()) / 80;
      EXPECT_TRUE(length > 0.09F && length < 0.27F) << length;
    }
  }
  EXPECT_EQ(classes.size(), 4);
  EXPECT_NE(dataset.read(SplitName::kVal).samples[0].labels, train.samples[0].labels);
}

TEST(Scenes, DependOnTheSeedAndNotOnTheSize) {
  const scenes::Scene scene = scenes::make_scene(48, Random(1));
  EXPECT_EQ(scenes::make_scene(48, Random(1)).image, scene.image);
  EXPECT_EQ(scenes::make_scene(96, Random(1)).labels, scene.labels);
  EXPECT_NE(scenes::make_scene(48, Random(2)).labels, scene.labels);
}

TEST(Scenes, ABoxBoundsThePaintedPixels) {
  constexpr int kSize = static_cast<int>(scenes::kSide);
  Random random(1);
  for (const auto make :
       {scenes::make_car, scenes::make_boat, scenes::make_plane, scenes::make_silo}) {
    const scenes::Figure figure = make(random);
    const scenes::Frame frame{{80, 80}, std::polar(100.0F, random.uniform(0, 6))};
    scenes::Painter painter(kSize);
    figure.paint_body(painter, frame, 1);
    const Image image = painter.photograph(random);
    scenes::Polygon lit;
    for (int y = 0; y < kSize; ++y) {
      for (int x = 0; x < kSize; ++x) {
        const uint8_t* pixel = image.pixel(x, y);
        if (pixel[0] + pixel[1] + pixel[2] > 40) lit.emplace_back(x + 0.5F, y + 0.5F);
      }
    }
    const Box painted = scenes::bounds_of(lit);
    const Box box = figure.bounds(frame);
    EXPECT_LT(std::max({std::abs(box.x1 - painted.x1), std::abs(box.y1 - painted.y1),
                        std::abs(box.x2 - painted.x2), std::abs(box.y2 - painted.y2)}),
              1);
  }
}

TEST(Scenes, NeverGoAmongOtherFiles) {
  const ScratchFolder folder;
  folder.write("data.yaml", "mine");
  RANKFOLD_EXPECT_REFUSAL(write_scenes(folder.path(), {}), "already exists");
  EXPECT_EQ(content_of(folder / "data.yaml"), "mine");
  RANKFOLD_EXPECT_REFUSAL(write_scenes(folder / "new", {.size = 0}), "size");
}

}  // namespace
}  // namespace rankfold::test
