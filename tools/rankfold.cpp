#include "cli/command_line.h"
#include "cli/landscape.h"
#include "cli/output.h"
#include "core/stopwatch.h"
#include "io/scenes.h"

namespace rankfold::cli {
namespace {

struct Jobs {
  Validation validation;
  Prediction prediction;
  std::filesystem::path prediction_weights;
  Benchmark benchmark;
  SceneOptions scenes;
  std::filesystem::path scenes_folder;
  bool json = false;
};

/// Options that would otherwise be passed over in silence.
void refuse_for_classifier(const CLI::App& command, std::initializer_list<const char*> flags) {
  for (const char* flag : flags) {
    require_input(command.count(flag) == 0,
                  "{} is for detectors, but the weights hold a classifier", flag);
  }
}

void define_val(CLI::App& command, Validation& job, bool& json) {
  command.add_option("--weights", job.weights, "A checkpoint or state dict")->required();
  command.add_option("--data", job.data, "A data set, as the training tools take it")->required();
  command
      .add_option_function<std::string>("--split",
                                        [&job](const std::string& name) {
                                          job.split =
                                              name == "test" ? SplitName::kTest : SplitName::kVal;
                                        })
      ->check(CLI::IsMember({"val", "test"}))
      ->default_str("val");
  command.add_option("--imgsz", job.imgsz, "By default, that of the checkpoint's training");
  command.add_option("--batch", job.options.batch)->check(count_up_to(4096));
  command.add_flag_callback(
      "--square", [&job] { job.options.rectangular = false; },
      "Pad every picture to a square, so that the scores do not depend on --batch");
  add_max_det_option(command, job.options.most_detections);
  add_json_flag(command, json);
  add_hardware_options(command, job.hardware);
  command.callback([&] {
    const Stopwatch stopwatch;
    const auto model = load_model(job.weights);
    if (std::holds_alternative<Classifier>(model)) {
      refuse_for_classifier(command, {"--imgsz", "--square", "--max-det"});
      require_input(command.count("--split") == 0 || job.split == SplitName::kTest,
                    "a classifier is scored on its test split, not on --split val");
    }
    std::visit(
        [&](const auto& loaded) {
          const auto result = validate(loaded, job);
          print(result, stopwatch.seconds(), json);
        },
        model);
  });
}

void define_predict(CLI::App& command, Prediction& job, std::filesystem::path& weights,
                    bool& json) {
  command.add_option("--weights", weights, "A checkpoint or state dict")->required();
  command.add_option("--source", job.source, "A picture, or a folder of pictures")->required();
  command.add_option("--imgsz", job.imgsz, "By default, that of the checkpoint's training");
  command.add_option("--conf", job.options.nms.confidence, "The confidence that a box must exceed")
      ->check(fraction());
  command.add_option("--iou", job.options.nms.iou, "The overlap above which the weaker box goes")
      ->check(fraction());
  add_max_det_option(command, job.options.most_detections);
  command.add_option("--out", job.out,
                     "A new or empty folder for the drawn pictures; by default "
                     "runs/detect/predictN, and none with --json");
  add_json_flag(command, json);
  add_hardware_options(command, job.hardware);
  command.callback([&] {
    job.draws = !json || !job.out.empty();
    const auto model = load_model(weights);
    if (std::holds_alternative<Classifier>(model)) {
      refuse_for_classifier(command, {"--imgsz", "--conf", "--iou", "--max-det", "--out"});
    }
    std::visit([&](const auto& loaded) { print(predict(loaded, job), json); }, model);
  });
}

void define_bench(CLI::App& command, Benchmark& job, bool& json) {
  auto* model = command.add_option("--model", job.model,
                                   "yolov8n, s, m, l or x, or a classifier of train_cifar");
  auto* classes = command.add_option("--classes", job.classes)->check(count_up_to(10000));
  command.add_option("--weights", job.weights, "Time this checkpoint instead")
      ->excludes(model, classes);
  command.add_option("--source", job.source, "Time whole predictions on this picture, with NMS");
  command
      .add_option_function<std::string>(
          "--task", [&job](const std::string& task) { job.trains = task == "train"; })
      ->check(CLI::IsMember({"train", "infer"}))
      ->default_str("train");
  command.add_option("--batch", job.batch)->check(count_up_to(4096));
  command.add_option("--imgsz", job.imgsz, "By default 640, or that of the checkpoint's training");
  command.add_option("--optimizer", job.optimizer);
  command.add_option("--steps", job.steps, "Timed steps")->check(count_up_to(1000000));
  command.add_option("--warmup", job.warmup, "Steps before them")->check(count_up_to(1000000, 0));
  command.add_flag("--profile", job.profiles, "Also time each launch alone");
  add_json_flag(command, json);
  add_decomposition_options(command, job.decomposition);
  add_hardware_options(command, job.hardware);
  command.callback([&] { print(run_benchmark(job), job.batch, json); });
}

void define_scenes(CLI::App& command, SceneOptions& options, std::filesystem::path& folder) {
  command.add_option("--out", folder, "A new or empty folder")->required();
  command.add_option("--train", options.train_count, "Pictures")->check(count_up_to(1000000));
  command.add_option("--val", options.val_count, "Pictures")->check(count_up_to(1000000));
  command.add_option("--imgsz", options.size)->check(count_up_to(4096, 32));
  command.add_option("--seed", options.seed);
  command.callback([&] { fmt::print("{}\n", write_scenes(folder, options).string()); });
}

void define(CLI::App& app, Jobs& jobs) {
  app.require_subcommand(1);
  define_val(*app.add_subcommand("val", "Score a model on a data set"), jobs.validation, jobs.json);
  define_predict(*app.add_subcommand("predict", "Find objects in pictures, or classify them"),
                 jobs.prediction, jobs.prediction_weights, jobs.json);
  define_bench(*app.add_subcommand("bench", "Time training or inference steps"), jobs.benchmark,
               jobs.json);
  define_scenes(*app.add_subcommand("scenes", "Generate a small aerial-style data set"),
                jobs.scenes, jobs.scenes_folder);
  define_landscape(*app.add_subcommand("landscape", "Compare optimizers on a test function"));
}

}  // namespace
}  // namespace rankfold::cli

int main(int argc, char** argv) {
  rankfold::cli::Jobs jobs;
  return rankfold::cli::run("Validates, runs and times models.", argc, argv,
                            [&](CLI::App& app) { rankfold::cli::define(app, jobs); });
}
