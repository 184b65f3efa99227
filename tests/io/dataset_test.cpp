#include "io/dataset.h"

#include "pictures.h"

namespace rankfold::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> problems_of(const Split& split) {
  std::vector<std::string> lines;
  lines.reserve(split.problems.size());
  for (const Problem& problem : split.problems) lines.push_back(to_string(problem));
  return lines;
}

/// One picture of 200 x 100 with one box, in a set of two classes.
class YoloSet : public testing::Test {
 protected:
  YoloSet() {
    add_picture("images/val/a.png");
    folder.write("labels/val/a.txt", "0 .5 .5 .5 .5");
    folder.write("data.yaml", "train: images/train\nval: images/val\nnames: [car, bus]");
  }

  void add_picture(const fs::path& name) const {
    write_picture(folder, name, Image::filled({200, 100}));
  }

  Split read() const { return open_dataset(folder.path()).read(SplitName::kVal); }

  Split read_labels(std::string_view text) const {
    folder.write("labels/val/a.txt", text);
    return read();
  }

  DetectionDataset open_yaml(std::string_view text, const fs::path& name = "data.yaml") const {
    return open_dataset(folder.write(name, text));
  }

  ScratchFolder folder;
};

TEST_F(YoloSet, EveryWayToWriteTheSameRowsGivesTheSameLabels) {
  for (const std::string_view text : {
           "0 0.5 0.5 0.25 0.5\n1 0.125 0.25 0.25 0.5\n",
           "\uFEFF0 0.5 0.5 0.25 0.5\r\n1 0.125 0.25 0.25 0.5",
           "0 0.5 0.5 0.25 0.5\r1 0.125 0.25 0.25 0.5\r",
           "\n  0\t.5   .5 .25\t.5 \n \t\n1 .125 .25 .25 .5\n\n",
           "0.0 5e-1 +5.0E-01 2.5e-1 0.5,\n1.000e+00 0.125 0.25 0.25 0.5 ,",
           "0 .5 .5 .25 .5\n1 0 0 .25 .1 .1 .5",
           "0 .5 .5 .25 .5\n1 .1245 .25 .251 .5",
       }) {
    const Split split = read_labels(text);
    EXPECT_THAT(split.samples[0].labels,
                ElementsAre(Label{{75, 25, 125, 75}, 0}, Label{{0, 0, 50, 50}, 1}))
        << text;
    EXPECT_THAT(problems_of(split), testing::IsEmpty());
  }
}

TEST_F(YoloSet, NamesEachRowThatItClipsOrLeavesOut) {
  const Split split =
      read_labels("0 .5 .5 .5 .5\n\n1 1.04 .5 .2 .2\n1 1.5 .5 .2 .2\n0 .5 .5 0 .2\n0 0.5 .5 .5 .5");
  EXPECT_THAT(split.samples[0].labels,
              ElementsAre(Label{{50, 25, 150, 75}, 0}, Label{{188, 40, 200, 60}, 1}));
  EXPECT_THAT(problems_of(split),
              ElementsAre(HasSubstr("a.txt:3: clipped"), HasSubstr("a.txt:4: left out"),
                          HasSubstr("a.txt:5: left out: the box has no area"),
                          HasSubstr("a.txt:6: left out: it repeats line 1")));
}

TEST_F(YoloSet, StopsAtAFaultyRow) {
  const std::pair<std::string, std::string> faults[] = {
      {"0 100 50 20 20", "pixels"},        {"0 .5 .5 .2", "4 numbers"},
      {"0 .5 .5 .2 .2 .9", "6 numbers"},   {"car .5 .5 .2 .2", "'car' is not a number"},
      {"0 0,5 0,5 0,2 0,2", "'0,5'"},      {"0 nan .5 .2 .2", "'nan'"},
      {"0.5 .5 .5 .2 .2", "class id"},     {"1e30 .5 .5 .2 .2", "class id"},
      {"0 .5 .5 -.2 .2", "negative"},      {"-1 .5 .5 .2 .2", "no class -1"},
      {"15 .5 .5 .2 .2", "ids 0, 15, but"}};
  for (const auto& fault : faults) {
    RANKFOLD_EXPECT_REFUSAL(read_labels("0 .5 .5 .5 .5\r\n" + fault.first),
                            "a.txt:2: ", fault.second);
  }
  RANKFOLD_EXPECT_REFUSAL(read_labels("1 .5 .5 .2 .2\n2 .5 .5 .2 .2"), "a.txt:2", "1, 2", "0 to 1",
                          "count from 1");
  RANKFOLD_EXPECT_REFUSAL(read_labels("0\0 \0"s), "a.txt", "UTF-16");
  RANKFOLD_EXPECT_REFUSAL(read_labels(""), "no usable box");
}

TEST_F(YoloSet, AnyTextIsReadOrRefusedAndNeverGivesABadBox) {
  constexpr std::string_view kLetters = "0011...  -e9,\n";
  Random random(1);
  int accepted = 0;
  for (int trial = 0; trial < 100; ++trial) {
    std::string text = "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.9 0.1 0.5 0.9\n";
    for (int edit = 0; edit < 2; ++edit) {
      text[random.below(text.size())] = kLetters[random.below(kLetters.size())];
    }
    try {
      const Split split = read_labels(text);
      ++accepted;
      for (const auto& [box, class_id] : split.samples[0].labels) {
        EXPECT_TRUE(0 <= box.x1 && box.x1 < box.x2 && box.x2 <= 200 && 0 <= box.y1 &&
                    box.y1 < box.y2 && box.y2 <= 100 && (class_id == 0 || class_id == 1))
            << text;
      }
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("labels/val")) << text;
    }
  }
  EXPECT_GT(accepted, 3);
}

TEST_F(YoloSet, CountsBackgroundsAndNamesWhatItCannotUse) {
  add_picture("images/val/b é.PNG");
  folder.write("labels/val/b é.TXT", "1 .5 .5 .5 .5");
  add_picture("images/val/empty.png");
  folder.write("labels/val/empty.txt", "\n");
  add_picture("images/val/missing.png");
  folder.write("images/val/other.tif", "II*\0"s);
  folder.write("labels/val/orphan.txt", "0 .5 .5 .5 .5");
  folder.write("labels/val/classes.txt", "car\nbus");
  const Split split = read();
  EXPECT_EQ(summary_of(split),
            "4 pictures, 2 boxes; 1 without a label file; 1 with an empty label file");
  EXPECT_THAT(problems_of(split), ElementsAre(HasSubstr("other.tif: left out: TIFF"),
                                              HasSubstr("orphan.txt: not used")));
}

TEST_F(YoloSet, StopsWhenNoPictureOrNoLabelFileIsFound) {
  fs::rename(folder / "labels", folder / "label");
  RANKFOLD_EXPECT_REFUSAL(read(), "images/val/a.png", "labels/val/a.txt");
  folder.write("images/val/a.png", "");
  RANKFOLD_EXPECT_REFUSAL(read(), "a.png", "empty");
  fs::remove(folder / "images/val/a.png");
  RANKFOLD_EXPECT_REFUSAL(read(), "images/val", "no pictures");
}

TEST_F(YoloSet, ReadsASplitOnlyWhenAsked) {
  const DetectionDataset dataset = open_dataset(folder.path());
  EXPECT_EQ(dataset.read(SplitName::kVal).samples.size(), 1);
  RANKFOLD_EXPECT_REFUSAL(dataset.read(SplitName::kTrain), "data.yaml:1", "tried", "/images/train");
  EXPECT_FALSE(dataset.has(SplitName::kTest));
  RANKFOLD_EXPECT_REFUSAL(dataset.read(SplitName::kTest), "no test split");
}

TEST_F(YoloSet, FindsPicturesFromTheYamlFile) {
  folder.write("list.txt", "./images/val/a.png\r\n");
  folder.write("lists/val.txt", "images/val/a.png");
  const std::pair<std::string, std::string> layouts[] = {
      {"data.yaml", "path: .\nval: images/val"},
      {"data.yaml", "validation: ../images/val"},
      {"data.yaml", "path: ../datasets/stale\nval: images\\val"},
      {"data.yaml", "path: images\nval: [val]\ntest:"},
      {"data.yaml", "val: list.txt"},
      {"data.yaml", "val: lists/val.txt"},
      {"data.yaml", "\uFEFFval: " + (folder / "images/val").string() + "\r"},
      {"settings/set.YML", "path: ..\nval: images/val"},
      {"settings/set.yaml", "val: ../images/val"}};
  for (const auto& [name, text] : layouts) {
    const Split split = open_yaml(text + "\nnc: 1", name).read(SplitName::kVal);
    ASSERT_EQ(split.samples.size(), 1) << text;
    EXPECT_TRUE(fs::equivalent(split.samples[0].picture, folder / "images/val/a.png")) << text;
  }
  RANKFOLD_EXPECT_REFUSAL(open_dataset(folder / "settings"), "set.YML", "set.yaml");
}

TEST_F(YoloSet, ReadsClassNamesAsWritten) {
  const auto names = [&](const std::string& text) {
    return open_yaml("val: images/val\n" + text).class_names;
  };
  EXPECT_THAT(names("names: [no, '007', 1.50]\nnc: 3"), ElementsAre("no", "007", "1.50"));
  EXPECT_THAT(names("names:\n  1: bus\n  0: car"), ElementsAre("car", "bus"));
  EXPECT_THAT(names("nc: 2"), ElementsAre("class_0", "class_1"));
  const std::pair<std::string, std::string> faults[] = {
      {"names: [a, b]\nnc: 3", "data.yaml:3: 'nc' is 3"},
      {"names: {1: a, 2: b}", "data.yaml:2: a class id"},
      {"names: {0: a, 0: b}", "two names"},
      {"names: car", "a list or a map"},
      {"nc: 1e9", "'nc' must be"},
      {"names:\n\t0: a", "data.yaml:3: not valid YAML"},
      {"nc: 1\nkpt_shape: [17, 3]", "keypoint"},
      {"nc: 1\nchannels: 10", "'channels'"},
      {"", "neither 'names' nor 'nc'"}};
  for (const auto& fault : faults) RANKFOLD_EXPECT_REFUSAL(names(fault.first), fault.second);
}

TEST_F(YoloSet, RunsNothingAndWritesNothing) {
  const DetectionDataset dataset = open_yaml(
      "train: none\nval: images/val\nnc: 1\ndownload: touch " + (folder / "ran").string());
  const auto listing = [&] {
    return std::vector<fs::path>(fs::recursive_directory_iterator(folder.path()), {});
  };
  const std::vector<fs::path> before = listing();
  dataset.read(SplitName::kVal);
  EXPECT_THROW(dataset.read(SplitName::kTrain), InputError);
  EXPECT_EQ(listing(), before);
  EXPECT_FALSE(fs::exists(folder / "ran"));
}

TEST(Dataset, RefusesWhatIsNotOne) {
  const ScratchFolder folder;
  RANKFOLD_EXPECT_REFUSAL(open_dataset(folder / "none"), "none", "no such");
  RANKFOLD_EXPECT_REFUSAL(open_dataset(folder.path()), "not a data set");
  RANKFOLD_EXPECT_REFUSAL(open_dataset(folder.write("a.yaml", "")), "a.yaml");
}

TEST(Dataset, ReadsVisDroneRows) {
  const ScratchFolder folder;
  const fs::path val = "VisDrone2019-DET-val/VisDrone2019-DET-val";
  write_picture(folder, val / "images/a.jpg", Image::filled({200, 100}));
  const auto read_rows = [&](std::string_view text) {
    folder.write(val / "annotations/a.txt", text);
    return open_dataset(folder.path()).read(SplitName::kVal);
  };
  const Split split = read_rows(
      "10,20,30,40,1,4,0,0,\r\n0,0,50,50,0,0,0,0\r\n5;5;9;9;0;11;0;0\r\n61,15,6,0,1,4,0,0\r\n"
      "190, 90, 20, 20, 1, 10, 1, 2\r\n");
  EXPECT_THAT(split.samples[0].labels,
              ElementsAre(Label{{10, 20, 40, 60}, 3}, Label{{190, 90, 200, 100}, 9}));
  EXPECT_EQ(split.ignored_rows, 2);
  EXPECT_THAT(problems_of(split),
              ElementsAre(HasSubstr("a.txt:4: left out"), HasSubstr("a.txt:5: clipped")));
  EXPECT_EQ(open_dataset(folder.path()).class_names.at(3), "car");
  RANKFOLD_EXPECT_REFUSAL(read_rows("1,1,5,5,1,12,0,0"), "a.txt:1", "category 12");
  RANKFOLD_EXPECT_REFUSAL(read_rows("1,1,5,5,1,4"), "a.txt:1", "6 numbers");
  RANKFOLD_EXPECT_REFUSAL(read_rows("1,,5,5,1,4,0,0"), "a.txt:1", "not a number");
}

TEST(Dataset, ReadsRealSets) {
  RANKFOLD_SKIP_WITHOUT_SAMPLES();
  const auto read = [](const char* name, SplitName split) {
    return open_dataset(samples() / "data" / name).read(split);
  };
  const Split coco = read("coco128", SplitName::kVal);
  EXPECT_EQ(summary_of(coco), "128 pictures, 929 boxes; 2 without a label file");
  EXPECT_THAT(problems_of(coco), ElementsAre(HasSubstr("656.txt"), HasSubstr("659.txt")));
  EXPECT_EQ(read("formats/roboflow-polygons", SplitName::kTrain).samples.size(), 8);
  EXPECT_THAT(problems_of(read("visdrone-full", SplitName::kTrain)),
              testing::Contains(HasSubstr("no area")));
  const Split drone = read("visdrone", SplitName::kVal);
  EXPECT_EQ(drone.samples.size(), 100);
  const auto left_out = std::ranges::count_if(
      drone.problems, [](const Problem& problem) { return problem.message.starts_with("left"); });
  EXPECT_EQ(drone.box_count() + drone.ignored_rows + left_out, 7677);
}

}  // namespace
}  // namespace rankfold::test
