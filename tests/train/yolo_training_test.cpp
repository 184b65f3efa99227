#include "train/yolo_training.h"

#include <gmock/gmock.h>

#include <sstream>

#include "io/checkpoint.h"
#include "io/scenes.h"
#include "layers/dense_kernels.h"
#include "support/devices.h"
#include "support/files.h"
#include "support/modules.h"
#include "train/yolo_validation.h"

namespace rankfold::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<double> column_of(const fs::path& run, int column) {
  std::istringstream rows(content_of(run / "results.csv"));
  std::vector<double> values;
  std::string row;
  for (std::getline(rows, row); std::getline(rows, row);) {
    std::istringstream cells(row);
    std::string cell;
    for (int index = 0; index <= column; ++index) std::getline(cells, cell, ',');
    values.push_back(std::stod(cell));
  }
  return values;
}

class YoloTrainingRun : public DeviceTest {
 protected:
  /// 37 pictures leave a short last batch.
  YoloTraining small_job(const char* name, int epochs) {
    if (data_.empty())
      data_ = write_scenes(folder / "data", {.train_count = 37, .val_count = 5, .size = 64});
    YoloTraining job{
        {.data = data_,
         .out = folder / name,
         .recipe = {.optimizer = "diffpnm",
                    .warmup_epochs = 0,
                    .schedule = {.epochs = epochs, .batch_size = 8, .nominal_batch_size = 8}},
         .decomposition = {.scheme = "tucker2"},
         .hardware = {.device = GetParam(), .precision = device().is_cuda() ? "bf16" : "auto"}}};
    job.imgsz = 64;
    return job;
  }

  ScratchFolder folder;

 private:
  fs::path data_;
};
RANKFOLD_TEST_ON_EACH_DEVICE(YoloTrainingRun);

TEST_P(YoloTrainingRun, LearnsAndLeavesAWholeRunFolder) {
  YoloTraining job = small_job("run", is_simulated() ? 3 : 8);
  job.augmentation = Augmentation::none();
  const Detector start{std::make_unique<YoloV8>(YoloV8Config::named("yolov8n", 4), Random(0))};
  shrink_boxes(*start.net);
  save_detector(job.weights = folder / "start.safetensors", start);
  job.recipe.lr = 0.01;
  const YoloTrainingResult result = train_yolo(job);

  for (const int loss : {2, 3, 4}) {
    const std::vector<double> by_epoch = column_of(result.folder, loss);
    ASSERT_EQ(by_epoch.size(), job.recipe.schedule.epochs);
    EXPECT_LT(by_epoch.back(), 0.95 * by_epoch.front()) << "column " << loss;
  }
  EXPECT_THAT(content_of(result.folder / "results.csv"),
              testing::StartsWith(
                  "epoch,time,train/box_loss,train/cls_loss,train/dfl_loss,metrics/precision(B),"
                  "metrics/recall(B),metrics/mAP50(B),metrics/mAP50-95(B),val/box_loss,"
                  "val/cls_loss,val/dfl_loss,lr/pg0,lr/pg1,lr/pg2\n"));
  EXPECT_THAT(content_of(result.folder / "args.yaml"), HasSubstr("rank_ratio: 0.5\n"));

  const fs::path best = result.folder / "weights/best.safetensors";
  EXPECT_EQ(factorised_convolutions(*load_detector(best).net).size(), 38);
  const DetectionMetrics alone =
      validate(load_detector(best), {.data = job.data, .hardware = job.hardware}).metrics;
  EXPECT_EQ(alone.map50, result.metrics.map50);
  EXPECT_EQ(alone.recall, result.metrics.recall);
}

TEST_P(YoloTrainingRun, DependsOnTheSeedAloneAndKeepsItsChainsWhenFineTuned) {
  if (is_simulated()) GTEST_SKIP() << "too slow in a simulator";
  const auto train_with = [&](const char* name, uint64_t seed, int threads) {
    YoloTraining job = small_job(name, 2);
    job.decomposition.scheme = "cp-astrid";
    job.seed = seed;
    job.hardware.threads = threads;
    return content_of(train_yolo(job).folder / "weights/last.safetensors");
  };
  const std::string first = train_with("first", 1, 1);
  EXPECT_TRUE(train_with("again", 1, 2) == first);
  EXPECT_FALSE(train_with("other", 2, 2) == first);

  YoloTraining job = small_job("tuned", 1);
  job.weights = folder / "first/weights/last.safetensors";
  EXPECT_THAT([&] { train_yolo(job); }, ThrowsMessage<InputError>(HasSubstr("factorised already")));
  job.decomposition = {};
  EXPECT_EQ(content_of(train_yolo(job).folder / "weights/last.safetensors").size(), first.size());
}

TEST_P(YoloTrainingRun, StopsWithTheCauseWhenItDiverges) {
  if (is_simulated()) GTEST_SKIP() << "too slow in a simulator";
  YoloTraining job = small_job("run", 5);
  job.recipe.optimizer = "sgd";
  job.recipe.lr = 1e30;
  EXPECT_THAT([&] { train_yolo(job); }, ThrowsMessage<std::runtime_error>(HasSubstr("diverged")));
  EXPECT_TRUE(fs::is_empty(job.out / "weights"));

  // An epoch whose only update is its last step.
  job.out = folder / "one step";
  job.recipe.schedule = {.epochs = 1, .batch_size = 37, .nominal_batch_size = 37};
  EXPECT_THAT([&] { train_yolo(job); }, ThrowsMessage<std::runtime_error>(HasSubstr("diverged")));
  EXPECT_TRUE(fs::is_empty(job.out / "weights"));
}

class CocoValidation : public DeviceTest {};
RANKFOLD_TEST_ON_EACH_DEVICE(CocoValidation);

TEST_P(CocoValidation, ScoresAsUltralyticsDoes) {
  RANKFOLD_SKIP_WITHOUT_SAMPLES();
  if (is_simulated()) GTEST_SKIP() << "too slow in a simulator";
  for (const auto& [precision, tolerance] : {std::pair{"fp32", 0.005}, std::pair{"bf16", 0.01}}) {
    const DetectionMetrics metrics =
        validate(load_detector(samples() / "data/weights/yolov8n-coco.safetensors"),
                 {.data = samples() / "data/coco128/coco128.yaml",
                  .hardware = {.device = GetParam(), .precision = precision}})
            .metrics;
    EXPECT_NEAR(metrics.map50, 0.607, tolerance) << precision;
    EXPECT_NEAR(metrics.map50_95, 0.450, tolerance) << precision;
  }
}

}  // namespace
}  // namespace rankfold::test
