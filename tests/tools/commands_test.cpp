// The tools as users run them: exit statuses, standard output and what they leave on disk.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "core/device.h"
#include "support/files.h"

namespace rankfold::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::HasSubstr;

struct Outcome {
  int status = 0;
  std::string out;
  std::string errors;
};

class Commands : public testing::Test {
 protected:
  /// The tools lie beside the tests' folder, in a build tree and in an installed one.
  Outcome run(const std::string& command) const {
    const fs::path tree = fs::canonical("/proc/self/exe").parent_path().parent_path();
    const std::string line =
        fmt::format("cd '{0}' && PATH='{1}/tools:{1}/bin' {2} >stdout 2>stderr",
                    folder.path().string(), tree.string(), command);
    const int status = std::system(line.c_str());
    return {WEXITSTATUS(status), content_of(folder / "stdout"), content_of(folder / "stderr")};
  }

  json run_for_json(const std::string& command) const {
    const Outcome outcome = run(command + " --device cpu --json");
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    EXPECT_THAT(outcome.errors, HasSubstr("Device: cpu"));
    return json::parse(outcome.out);
  }

  void expect_refused(const std::string& command, const std::string& cause) const {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 2) << command;
    EXPECT_THAT(outcome.errors, HasSubstr(cause)) << command;
    EXPECT_EQ(outcome.out, "") << command;
  }

  void SetUp() override {
    ASSERT_EQ(run("rankfold scenes --out data --train 6 --val 2 --imgsz 64").status, 0);
  }

  ScratchFolder folder;
};

TEST_F(Commands, TrainValidateAndPredict) {
  const std::string train = "train_yolo --data data --imgsz 64 --epochs 1 --decomp tucker2";
  const json trained = run_for_json(train);
  EXPECT_EQ(trained["folder"], "runs/detect/train");
  EXPECT_EQ(run_for_json(train)["folder"], "runs/detect/train2");

  const std::string weights = " --weights runs/detect/train/weights/best.safetensors";
  const json scores = run_for_json("rankfold val --data data" + weights);
  for (const char* key : {"precision", "recall", "map50", "map50_95"}) {
    EXPECT_EQ(scores.at(key), trained.at(key)) << key;
  }

  // A picture that is cut off is left out.
  const fs::path whole = fs::directory_iterator(folder / "data/images/val")->path();
  folder.write("data/images/val/0.jpg", content_of(whole).substr(0, 700));
  const json found = run_for_json(
      "rankfold predict --source data/images/val --conf 0 --max-det 3 --out drawn" + weights);
  ASSERT_EQ(found["images"].size(), 2);
  const json& picture = found["images"][0];
  EXPECT_EQ(picture["width"], 64);
  ASSERT_EQ(picture["detections"].size(), 3);
  EXPECT_LE(picture["detections"][0]["box"][2], 64);
  EXPECT_TRUE(fs::exists(folder / "drawn" / fs::path(picture["path"]).filename()));

  expect_refused("rankfold predict --source data/images/val --out drawn" + weights,
                 "already exists");
  expect_refused("rankfold predict --source data/data.yaml" + weights, "data/data.yaml");
  expect_refused("rankfold val --data data --split test" + weights, "test");
  expect_refused("train_yolo --data data --model yolov8s" + weights, "holds a yolov8n");
}

TEST_F(Commands, LandscapeWritesPathsAndAPicture) {
  const json result =
      run_for_json("rankfold landscape --function regret --steps 100 --out all --set beta1=0.9");
  ASSERT_EQ(result["optimizers"].size(), 14);
  const json& adam = result["optimizers"][2];
  EXPECT_EQ(adam["name"], "adam");
  EXPECT_EQ(adam["options"]["amsgrad"], false);
  EXPECT_NEAR(adam["regret_100"], 55.362, 0.005);
  EXPECT_EQ(std::ranges::count(content_of(folder / "all/paths.csv"), '\n'), 1 + 14 * 101);
  EXPECT_THAT(content_of(folder / "all/regret.svg"), HasSubstr(">55.362<"));

  const std::string rosenbrock = "rankfold landscape --function rosenbrock";
  const Outcome outcome = run(rosenbrock + " --optimizer sgd musgd --lr 1 --out two");
  EXPECT_THAT(outcome.out, HasSubstr("diverged"));
  EXPECT_THAT(content_of(folder / "two/paths.csv"),
              testing::StartsWith("optimizer,lr,step,x,y,f\nsgd,1,0,-2,2,409\n"));
  EXPECT_THAT(content_of(folder / "two/rosenbrock.svg"), HasSubstr(">musgd<"));

  expect_refused(rosenbrock + " --out two", "already exists");
  expect_refused(rosenbrock + " --optimizer lion", "diffpnm");
  expect_refused(rosenbrock + " --optimizer sgd SGD", "twice");
  expect_refused(rosenbrock + " --optimizer sgd --set beta2=0.9", "no option 'beta2'");
  expect_refused(rosenbrock + " --set beta1=1", "beta1");
  expect_refused(rosenbrock + " --set beta1", "KEY=VALUE");
  expect_refused(rosenbrock + " --lr nan", "lr");
  expect_refused(rosenbrock + " --steps 0", "--steps");
  expect_refused("rankfold landscape --function ackley", "rastrigin");
  expect_refused("rankfold landscape --function rastrigin --optimizer musgd", "matrices");
  EXPECT_FALSE(fs::exists(folder / "runs"));
}

TEST_F(Commands, BenchReportsTheModel) {
  const json result = run_for_json("rankfold bench --task infer --batch 1 --steps 1 --warmup 0");
  EXPECT_EQ(result["parameters"], 3012798);
  EXPECT_NEAR(result["gflops"], 8.1, 0.05);
  EXPECT_GT(result["images_per_s"], 0);
  const json profiled = run_for_json("rankfold bench --batch 2 --imgsz 64 --steps 1 --profile");
  EXPECT_GT(profiled["launches"].size(), 63);
}

TEST_F(Commands, BadInputExitsWith2AndWritesNothing) {
  expect_refused("train_yolo", "--data");
  expect_refused("train_yolo --data nowhere", "nowhere");
  expect_refused("train_yolo --data data --weights data/data.yaml", "data/data.yaml");
  expect_refused("train_yolo --data data --epochs 0", "--epochs");
  expect_refused("train_yolo --data data --optimizer lion", "diffpnm");
  expect_refused("train_yolo --data data --decomp cubes", "tucker2");
  expect_refused("train_yolo --data data --rank 8", "--decomp");
  expect_refused("train_yolo --data data --lr nan", "lr");
  expect_refused("train_yolo --data data --out data", "already exists");
  expect_refused("train_yolo --data data --device cuda:99", "cuda:99");
  if (!Device::has_cuda())
    expect_refused("train_yolo --data data --device cuda", "cannot use cuda");
  EXPECT_FALSE(fs::exists(folder / "runs"));
}

}  // namespace
}  // namespace rankfold::test
