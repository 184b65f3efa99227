// The whole job of `train_yolo`.
#pragma once

#include <filesystem>

#include "io/recipes.h"
#include "train/detection_validator.h"
#include "train/training_job.h"

namespace rankfold {

/// Under the names that the command line and args.yaml use.
inline constexpr std::pair<const char*, float Augmentation::*> kAugmentationSettings[] = {
    {"mosaic", &Augmentation::mosaic},       {"degrees", &Augmentation::degrees},
    {"translate", &Augmentation::translate}, {"scale", &Augmentation::scale},
    {"shear", &Augmentation::shear},         {"hsv_h", &Augmentation::hsv_h},
    {"hsv_s", &Augmentation::hsv_s},         {"hsv_v", &Augmentation::hsv_v},
    {"flipud", &Augmentation::flipud},       {"fliplr", &Augmentation::fliplr}};

struct YoloTraining : TrainingJob {
  int imgsz = 640;
  /// The last so many epochs have no mosaics, unless the run is shorter than that.
  int close_mosaic = 10;
  int most_detections = kMostDetections;
  Augmentation augmentation;
};

struct YoloTrainingResult {
  std::filesystem::path folder;
  std::vector<std::string> class_names;
  /// Counting from 1.
  int best_epoch = 0;
  DetectionMetrics metrics;
};

/// Every `InputError` comes before anything is written.
YoloTrainingResult train_yolo(const YoloTraining& job);

}  // namespace rankfold
