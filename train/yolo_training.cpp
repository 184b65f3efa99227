#include "train/yolo_training.h"

#include "core/error.h"
#include "layers/state.h"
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
  require_input(job.model.empty() || job.model == config.name(), "{}: holds a {}, not a {}",
                job.weights.string(), config.name(), job.model);
  config.classes = classes;
  auto net = std::make_unique<YoloV8>(config, random);
  const size_t fresh = transfer_matching(*source.net, *net).size();
  say("Weights: {}{}", job.weights.string(),
      fresh == 0 ? ""
                 : fmt::format("; {} tensors start afresh, as its {} classes become {}", fresh,
                               source.net->config().classes, classes));
  return net;
}

std::vector<Setting> settings_in_force(const YoloTraining& job, const Detector& detector,
                                       const Hardware& hardware, const YoloRecipe& recipe) {
  std::vector<Setting> settings;
  const auto text = [&](const char* name, std::string value) {
    settings.push_back({name, std::move(value), true});
  };
  const auto value = [&](std::string name, const auto& of) {
    settings.push_back({std::move(name), fmt::format("{}", of)});
  };
  const Schedule& schedule = recipe.schedule;
  const Augmentation& augmentation = job.augmentation;
  const DecompositionRequest decomposition = job.decomposition.in_force();

  text("data", job.data);
  text("model", detector.net->config().name());
  if (!job.weights.empty()) text("weights", job.weights);
  text("decomp", decomposition.scheme);
  if (decomposition.rank) value("rank", *decomposition.rank);
  if (decomposition.rank_ratio) value("rank_ratio", *decomposition.rank_ratio);
  text("device", hardware.device.description());
  text("precision", name_of(hardware.precision));
  text("chains", name_of(job.hardware.chains));
  value("imgsz", detector.imgsz);
  value("epochs", schedule.epochs);
  value("batch", schedule.batch_size);
  value("seed", job.seed);
  value("patience", job.patience);
  value("max_det", job.most_detections);
  text("optimizer", recipe.optimizer.name);
  for (const auto& [name, option] : options_in_force(recipe.optimizer)) value(name, option);
  value("lrf", schedule.lrf);
  value("cos_lr", schedule.curve == RateCurve::kCosine);
  value("nbs", schedule.nominal_batch_size);
  value("warmup_epochs", schedule.warmup_epochs);
  value("warmup_momentum", schedule.warmup_momentum);
  value("warmup_bias_lr", schedule.warmup_bias_lr);
  value("close_mosaic", job.close_mosaic);
  for (const auto& [name, member] : kAugmentationSettings) value(name, augmentation.*member);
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
    return choose_recipe(job.recipe, {pictures, classes, !job.weights.empty()});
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
  const YoloRecipe recipe = recipe_for(training.size());
  say("Optimizer: {}, lr {}", recipe.optimizer.name, recipe.optimizer.lr);

  Arena arena(hardware.device);
  DetectionTask task(detector, training, validation, arena,
                     {.loading = {imgsz, job.seed, hardware.precision, job.augmentation},
                      .validation = {.imgsz = imgsz,
                                     .most_detections = job.most_detections,
                                     .chains = job.hardware.chains},
                      .first_plain_epoch = recipe.schedule.epochs - job.close_mosaic});
  RunFolder folder(job.out, "runs/detect/train",
                   settings_in_force(job, detector, hardware, recipe));
  const int best = train(task, arena,
                         {.precision = hardware.precision,
                          .optimizer = recipe.optimizer,
                          .schedule = recipe.schedule,
                          .patience = job.patience,
                          .chains = job.hardware.chains},
                         folder);
  return {folder.path(), dataset.class_names, best + 1, task.metrics_of(best)};
}

}  // namespace rankfold
