#include "train/yolo_training.h"

#include "train/detection_task.h"
#include "train/progress.h"

namespace rankfold {
namespace {

/// The side under which a box covers too few pixels to be recognised.
constexpr float kTinySide = 4;

std::unique_ptr<YoloV8> starting_net(const YoloTraining& job, int classes) {
  const Random random = Random(job.seed).fork("weights");
  if (job.weights.empty()) {
    const auto config = YoloV8Config::named(job.model.empty() ? "yolov8n" : job.model, classes);
    return std::make_unique<YoloV8>(config, random);
  }
  const Detector source = load_detector(job.weights);
  YoloV8Config config = source.net->config();
  config.classes = classes;
  auto net = std::make_unique<YoloV8>(config, random);
  start_from(job, *source.net, source.net->config().name(), *net);
  return net;
}

Settings detection_settings(const YoloTraining& job, const Detector& detector,
                            const Hardware& hardware, const TrainingRecipe& recipe) {
  Settings settings =
      settings_in_force(job, *detector.net, detector.net->config().name(), hardware, recipe);
  settings.add("imgsz", detector.imgsz);
  settings.add("max_det", job.most_detections);
  settings.add("close_mosaic", job.close_mosaic);
  for (const auto& [name, member] : kAugmentationSettings)
    settings.add(name, job.augmentation.*member);
  return settings;
}

}  // namespace

YoloTrainingResult train_yolo(const YoloTraining& job) {
  // The quick checks come first, so that no mistake shows only after minutes of decoding.
  check_output_folder(job.out);
  validate(job.augmentation);
  const int imgsz = usable_imgsz(job.imgsz);
  const Hardware hardware = open_hardware(job.hardware);
  const DetectionDataset dataset = open_dataset(job.data);
  const int classes = static_cast<int>(dataset.class_names.size());
  const auto recipe_for = [&](int pictures) {
    return detection_recipe(job.recipe, {pictures, classes, !job.weights.empty()});
  };
  Split training_split = dataset.read(SplitName::kTrain);
  Split validation_split = dataset.read(SplitName::kVal);
  recipe_for(static_cast<int>(training_split.samples.size()));

  const Detector detector{starting_net(job, classes), dataset.class_names, imgsz};
  decompose(*detector.net, job.decomposition, !job.weights.empty());
  say("Model: {}, {} classes, {} parameters", detector.net->config().name(), classes,
      detector.net->count_parameters());

  const PictureCache training =
      load_pictures(hardware.device, std::move(training_split), SplitName::kTrain, imgsz);
  const PictureCache validation =
      load_pictures(hardware.device, std::move(validation_split), SplitName::kVal, imgsz);
  if (const int64_t tiny = training.count_boxes_under(kTinySide); tiny > 0) {
    say("Note: {} training boxes have a side under {} px at imgsz {}", tiny, kTinySide, imgsz);
  }
  const TrainingRecipe recipe = recipe_for(training.size());
  say("Optimizer: {}, lr {:.4g}", recipe.optimizer.name, recipe.optimizer.lr);

  Arena arena(hardware.device);
  DetectionTask task(detector, training, validation, arena,
                     {.loading = {imgsz, job.seed, hardware.precision, job.augmentation},
                      .validation = {.imgsz = imgsz,
                                     .most_detections = job.most_detections,
                                     .chains = job.hardware.chains},
                      .first_plain_epoch = recipe.schedule.epochs - job.close_mosaic});
  RunFolder folder(job.out, "runs/detect/train",
                   detection_settings(job, detector, hardware, recipe));
  const int best = train(task, arena,
                         {.precision = hardware.precision,
                          .recipe = recipe,
                          .patience = job.patience,
                          .chains = job.hardware.chains},
                         folder);
  return {folder.path(), dataset.class_names, best + 1, task.metrics_of(best)};
}

}  // namespace rankfold
