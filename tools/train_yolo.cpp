#include <fmt/format.h>

#include "cli/command_line.h"
#include "cli/output.h"
#include "core/stopwatch.h"

namespace rankfold::cli {
namespace {

void add_recipe_options(CLI::App& app, RecipeRequest& recipe) {
  Schedule& schedule = recipe.schedule;
  app.option_defaults()->group("Optimizer and schedule");
  app.add_option("--optimizer", recipe.optimizer,
                 fmt::format("auto, {}", fmt::join(optimizer_names(), ", ")));
  app.add_option("--lr", recipe.lr, "The peak rate; by default one that suits the job");
  app.add_option("--weight-decay", recipe.weight_decay, "For an update of --nbs pictures (0.0005)");
  app.add_option("--set", recipe.optimizer_options,
                 "An option of the optimizer, such as beta1=0.95")
      ->type_name("KEY=VALUE")
      ->default_str("");
  app.add_option("--lrf", schedule.lrf, "The last rate, as a share of --lr");
  app.add_flag_callback(
      "--cos-lr", [&schedule] { schedule.curve = RateCurve::kCosine; },
      "Lower the rate along a cosine, not a line");
  app.add_option("--warmup-epochs", schedule.warmup_epochs, "At least 100 batches, unless 0");
  app.add_option("--warmup-bias-lr", recipe.warmup_bias_lr, "The rate at which biases start");
  app.add_option("--nbs", schedule.nominal_batch_size, "Pictures whose gradients make one update")
      ->check(count_up_to(1 << 16));
}

void add_augmentation_options(CLI::App& app, YoloTraining& job) {
  app.option_defaults()->group("Augmentation, as in Ultralytics");
  // Options take effect in the order of their definition, so the others refine this one.
  app.add_flag_callback(
      "--no-augment", [&job] { job.augmentation = Augmentation::none(); },
      "Start from all of these at 0");
  for (const auto& [name, member] : kAugmentationSettings) {
    std::string flag = fmt::format("--{}", name);
    std::ranges::replace(flag, '_', '-');
    app.add_option(flag, job.augmentation.*member);
  }
  app.add_option("--close-mosaic", job.close_mosaic, "The last epochs, which have no mosaics")
      ->check(count_up_to(1000000, 0));
}

void define(CLI::App& app, YoloTraining& job, bool& json) {
  app.add_option("--data", job.data, "A data.yaml file or a VisDrone folder")->required();
  app.add_option("--model", job.model, "yolov8n, s, m, l or x; by default that of --weights, or n");
  app.add_option("--weights", job.weights, "A checkpoint or state dict to fine-tune");
  app.add_option("--imgsz", job.imgsz, "The side of the training pictures");
  app.add_option("--epochs", job.recipe.schedule.epochs)->check(count_up_to(1000000));
  app.add_option("--batch", job.recipe.schedule.batch_size)->check(count_up_to(4096));
  app.add_option("--seed", job.seed);
  app.add_option("--patience", job.patience, "Stop after so many epochs without a gain; 0: never")
      ->check(count_up_to(1000000, 0));
  add_max_det_option(app, job.most_detections);
  app.add_option("--out", job.out, "A new or empty folder; by default runs/detect/trainN");
  add_json_flag(app, json);
  add_decomposition_options(app, job.decomposition);
  add_hardware_options(app, job.hardware);
  add_recipe_options(app, job.recipe);
  add_augmentation_options(app, job);
  app.callback([&] {
    const Stopwatch stopwatch;
    const YoloTrainingResult result = train_yolo(job);
    print(result, stopwatch.seconds(), json);
  });
}

}  // namespace
}  // namespace rankfold::cli

int main(int argc, char** argv) {
  rankfold::YoloTraining job;
  bool json = false;
  return rankfold::cli::run("Trains a YOLOv8 detector, dense or factorised.", argc, argv,
                            [&](CLI::App& app) { rankfold::cli::define(app, job, json); });
}
