#include <fmt/format.h>

#include "cli/command_line.h"
#include "cli/output.h"
#include "core/stopwatch.h"

namespace rankfold::cli {
namespace {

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
  add_training_options(app, job, "A data.yaml file or a VisDrone folder", "yolov8n, s, m, l or x");
  app.add_option("--imgsz", job.imgsz, "The side of the training pictures");
  app.add_option("--nbs", job.recipe.schedule.nominal_batch_size,
                 "Pictures whose gradients make one update")
      ->check(count_up_to(1 << 16))
      ->group(kRecipeGroup);
  add_max_det_option(app, job.most_detections);
  add_json_flag(app, json);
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
