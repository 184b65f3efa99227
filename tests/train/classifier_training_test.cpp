#include "train/classifier_training.h"

#include <gmock/gmock.h>

#include "layers/dense_kernels.h"
#include "support/devices.h"
#include "support/files.h"
#include "train/classifier_use.h"

namespace rankfold::test {
namespace {

namespace fs = std::filesystem;

class ClassifierRun : public DeviceTest {
 protected:
  /// Noise that is redder, greener or bluer by class.
  void write_split(const char* split, int per_class) {
    for (int id = 0; id < Image::kChannels; ++id) {
      const fs::path own = folder / "data" / split / fmt::format("colour{}", id);
      fs::create_directories(own);
      for (int index = 0; index < per_class; ++index) {
        Image picture = Image::filled({32, 32});
        for (int at = 0; uint8_t& byte : picture.rgb)
          byte = random.below(128) + (at++ % 3 == id ? 127 : 0);
        write_image(own / fmt::format("{}.png", index), picture);
      }
    }
  }

  ClassifierTraining job_for(const std::string& model, int epochs) const {
    ClassifierTraining job;
    job.data = folder / "data";
    job.out = folder / model;
    job.model = model;
    job.recipe.schedule.epochs = epochs;
    job.recipe.schedule.batch_size = 8;
    job.recipe.optimizer = "diffpnm";
    job.recipe.lr = 0.002;
    job.hardware.device = GetParam();
    return job;
  }

  ScratchFolder folder;
  Random random{1};
};
RANKFOLD_TEST_ON_EACH_DEVICE(ClassifierRun);

TEST_P(ClassifierRun, LearnsColoursAndPredictsThem) {
  if (is_simulated()) GTEST_SKIP() << "too slow in a simulator";
  write_split("train", 20);
  write_split("test", 3);
  ClassifierTraining job = job_for("resnet18", 6);
  job.decomposition = {.scheme = "tucker2", .rank_ratio = 0.25};
  job.holdout = 0.2;
  const ClassifierTrainingResult result = train_classifier(job);
  EXPECT_EQ(result.metrics.macro.pictures, 9);
  EXPECT_EQ(result.metrics.accuracy, 1);
  EXPECT_THAT(
      content_of(job.out / "results.csv"),
      testing::StartsWith("epoch,time,train/loss,train/accuracy,val/loss,metrics/accuracy_top1,"));
  EXPECT_THAT(content_of(job.out / "confusion.csv"), testing::EndsWith("\"colour2\",0,0,3\n"));

  const Classifier best = load_classifier(job.out / "weights/best.safetensors");
  EXPECT_EQ(factorised_convolutions(*best.net).size(), 16);
  const auto predicted =
      predict(best, {.source = job.data / "test/colour1", .hardware = job.hardware});
  ASSERT_EQ(predicted.pictures.size(), 3);
  EXPECT_EQ(predicted.class_names[predicted.pictures[2].guesses.front().class_id], "colour1");
  EXPECT_THROW(load_detector(job.out / "weights/best.safetensors"), InputError);
}

TEST_P(ClassifierRun, EveryModelTrainsAndScoresTheSameAlone) {
  write_split("train", 1);
  write_split("test", 1);
  for (const std::string& model : ClassifierNet::names()) {
    ClassifierTraining job = job_for(model, 1);
    job.recipe.schedule.batch_size = 2;
    const double loss = train_classifier(job).metrics.loss;
    const Classifier last = load_classifier(job.out / "weights/last.safetensors");
    EXPECT_TRUE(std::isfinite(loss)) << model;
    // Of three pictures, although the batches hold two and one.
    EXPECT_THAT(content_of(job.out / "results.csv"),
                testing::ContainsRegex("\n1,[^,]*,[^,]*,(0|0.333333|0.666667|1),"));
    EXPECT_EQ(validate(last, {.data = job.data, .hardware = job.hardware}).metrics.loss, loss)
        << model;
  }
}

}  // namespace
}  // namespace rankfold::test
