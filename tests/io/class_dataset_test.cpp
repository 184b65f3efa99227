#include "io/class_dataset.h"

#include <cmath>

#include "pictures.h"

namespace rankfold::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;

constexpr int kBytes = LabelledPictures::kBytes;

/// Of pictures that are each of one grey.
std::vector<int> greys_of(const LabelledPictures& pictures) {
  EXPECT_EQ(pictures.pixels.size(), pictures.labels.size() * kBytes);
  std::vector<int> greys;
  for (size_t start = 0; start < pictures.pixels.size(); start += kBytes) {
    greys.push_back(pictures.pixels[start]);
    EXPECT_EQ(pictures.pixels[start + kBytes - 1], greys.back());
  }
  return greys;
}

class ClassFolders : public testing::Test {
 protected:
  void add(const fs::path& name, uint8_t grey = 0) const {
    write_picture(folder, name, Image::filled({40, 20}, grey));
  }

  ClassDataset open(const fs::path& name = "") const { return open_class_dataset(folder / name); }

  ScratchFolder folder;
};

TEST_F(ClassFolders, AreOneSplitWithoutATrainFolder) {
  add("train/b.png", 3);
  add("bus/deep/a.png", 2);
  add("bus/a.png", 1);
  add(".cache/a.png");
  const ClassDataset dataset = open();
  EXPECT_THAT(dataset.class_names, ElementsAre("bus", "train"));
  EXPECT_THAT(dataset.train.labels, ElementsAre(0, 0, 1));
  EXPECT_THAT(greys_of(dataset.train), ElementsAre(1, 2, 3));
  EXPECT_EQ(dataset.test.size(), 0);
  EXPECT_TRUE(dataset.problems.empty());
}

TEST_F(ClassFolders, TestOnTheFirstFolderThatHasClasses) {
  add("Train/cat/a.png");
  add("Train/dog/a.png");
  EXPECT_EQ(open().test.size(), 0);
  add("val/dog/a.png", 5);
  add("test/unlabelled.png");
  EXPECT_THAT(open().test.labels, ElementsAre(1));
  EXPECT_THAT(greys_of(open().test), ElementsAre(5));
  add("test/cat/a.png", 6);
  EXPECT_THAT(greys_of(open().test), ElementsAre(6));
  add("test/cow/a.png");
  RANKFOLD_EXPECT_REFUSAL(open(), "test/cow: ", "no pictures of this class");
}

TEST_F(ClassFolders, ListWhatIsLeftOut) {
  folder.write("cat/a.png", "Not a picture");
  add("cat/b.png", 1);
  add("dog/a.png", 2);
  add("loose.png");
  folder.write("notes/a.txt", "");
  const ClassDataset dataset = open();
  EXPECT_THAT(dataset.train.labels, ElementsAre(0, 1));
  EXPECT_THAT(greys_of(dataset.train), ElementsAre(1, 2));
  ASSERT_EQ(dataset.problems.size(), 3);
  EXPECT_THAT(to_string(dataset.problems[0]), HasSubstr("no class's folder"));
  EXPECT_THAT(to_string(dataset.problems[1]), HasSubstr("notes: left out"));
  EXPECT_THAT(to_string(dataset.problems[2]), HasSubstr("cat/a.png: left out: not a JPEG"));
}

TEST_F(ClassFolders, RefuseWhatCannotBeLearnt) {
  RANKFOLD_EXPECT_REFUSAL(open("absent"), "absent: there is no such");
  RANKFOLD_EXPECT_REFUSAL(open(), "not a classification data set");
  RANKFOLD_EXPECT_REFUSAL(open(folder.write("a.txt", "")), "a.txt: not a classification");
  folder.write("cat/a.png", "");
  RANKFOLD_EXPECT_REFUSAL(open(), "2 to 2000 classes");
  folder.write("dog/a.png", "");
  RANKFOLD_EXPECT_REFUSAL(open(), "no picture can be read", "the file is empty");
  add("cat/b.png");
  RANKFOLD_EXPECT_REFUSAL(open(), "dog: none of");
  add("flat/train/a.png");
  add("flat/val/a.png");
  RANKFOLD_EXPECT_REFUSAL(open("flat"), "'val'", "a folder for each class");
}

TEST_F(ClassFolders, RefuseDetectionSets) {
  add("yolo/images/a.png");
  folder.write("yolo/labels/a.txt", "");
  add("roboflow/train/images/a.png");
  folder.write("roboflow/train/labels/a.txt", "");
  add("drone/VisDrone2019-DET-train/images/a.png");
  add("voc/JPEGImages/a.png");
  folder.write("voc/Annotations/a.xml", "");
  folder.write("listed/data.yaml", "");
  for (const char* name : {"yolo", "roboflow", "drone", "voc", "listed", "listed/data.yaml"}) {
    RANKFOLD_EXPECT_REFUSAL(open(name), name, "detection data set");
  }
}

TEST(ClassInput, IsTheCentralSquareUnchangedAtItsOwnSize) {
  for (const ImageSize size : {ImageSize{32, 32}, {51, 32}, {32, 40}}) {
    const Image picture = noise_image(size);
    std::vector<uint8_t> centre;
    for (int y = 0; y < 32; ++y) {
      const uint8_t* row = picture.pixel((size.width - 32) / 2, (size.height - 32) / 2 + y);
      centre.insert(centre.end(), row, row + 32 * Image::kChannels);
    }
    EXPECT_EQ(to_class_input(picture), centre);
  }
}

TEST(ClassInput, AveragesWhenItShrinks) {
  // One column in four is lit; sampling between two neighbours would never meet one.
  Image stripes = Image::filled({512, 512});
  for (size_t index = 0; index < stripes.rgb.size(); ++index) {
    if (index / Image::kChannels % 4 == 1) stripes.rgb[index] = 200;
  }
  EXPECT_THAT(to_class_input(stripes), Each(50));
}

TEST(ClassInput, KeepsAFlatPictureFlatAtAnySize) {
  Random random(2);
  for (int side = 1; side <= 100; ++side) {
    const ImageSize size{side + random.below(3), side};
    const uint8_t grey = random.below(256);
    EXPECT_THAT(to_class_input(Image::filled(size, grey)), Each(grey));
  }
}

/// Each picture's grey is its index.
LabelledPictures numbered(const std::vector<int32_t>& labels) {
  LabelledPictures pictures{.labels = labels};
  for (int index = 0; index < pictures.size(); ++index) {
    pictures.pixels.resize((index + 1) * kBytes, index);
  }
  return pictures;
}

TEST(HoldOut, SplitsEachClassByTheSeedAndKeepsTheOrder) {
  std::vector<int32_t> labels(60);
  for (int index = 0; index < 60; index += 3) labels[index] = 2;
  std::vector<int> times_held(60);
  for (uint64_t seed = 0; seed < 100; ++seed) {
    LabelledPictures kept = numbered(labels);
    LabelledPictures again = kept;
    const LabelledPictures held = hold_out(kept, 0.25, seed);
    EXPECT_EQ(hold_out(again, 0.25, seed).pixels, held.pixels);
    EXPECT_EQ(std::ranges::count(held.labels, 0), 10);
    EXPECT_EQ(std::ranges::count(held.labels, 2), 5);
    std::vector<int> seen(60);
    for (const LabelledPictures* part : {&std::as_const(kept), &held}) {
      const std::vector<int> indices = greys_of(*part);
      EXPECT_TRUE(std::ranges::is_sorted(indices));
      for (int place = 0; place < part->size(); ++place) {
        EXPECT_EQ(part->labels[place], labels[indices[place]]);
        ++seen[indices[place]];
        times_held[indices[place]] += part == &held;
      }
    }
    EXPECT_THAT(seen, Each(1));
  }
  // Four standard deviations around 25.
  EXPECT_THAT(times_held, Each(AllOf(Ge(8), Le(42))));
}

TEST(HoldOut, LeavesNeitherPartEmptyAndNoClassUnlearnt) {
  LabelledPictures pictures = numbered({0, 0, 1});
  for (const double share : {0.0, 1.0, -0.5, std::nan("")}) {
    RANKFOLD_EXPECT_REFUSAL(hold_out(pictures, share, 0), "between 0 and 1");
  }
  RANKFOLD_EXPECT_REFUSAL(hold_out(pictures, 0.1, 0), "none of the 3");
  EXPECT_THAT(hold_out(pictures, 0.9, 0).labels, ElementsAre(0));
  EXPECT_THAT(pictures.labels, ElementsAre(0, 1));
}

}  // namespace
}  // namespace rankfold::test
