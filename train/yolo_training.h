// The whole job of `train_yolo`.
#pragma once

#include <filesystem>

#include "io/recipes.h"
#include "train/detection_validator.h"
#include "train/setup.h"
#include "train/yolo_recipe.h"

namespace rankfold {

/// Under the names that the command line and args.yaml use.
inline constexpr std::pair<const char*, float Augmentation::*> kAugmentationSettings[] = {
    {"mosaic", &Augmentation::mosaic},       {"degrees", &Augmentation::degrees},
    {"translate", &Augmentation::translate}, {"scale", &Augmentation::scale},
    {"shear", &Augmentation::shear},         {"hsv_h", &Augmentation::hsv_h},
    {"hsv_s", &Augmentation::hsv_s},         {"hsv_v", &Augmentation::hsv_v},
    {"flipud", &Augmentation::flipud},       {"fliplr", &Augmentation::fliplr}};

struct YoloTraining {
  std::filesystem::path data;
  /// A checkpoint or a bare state dict to start from.
  std::filesystem::path weights;
  /// If empty: that of `weights`, or yolov8n.
  std::string model;
  std::filesystem::path out;
  int imgsz = 640;
  uint64_t seed = 0;
  /// The last so many epochs have no mosaics, unless the run is shorter than that.
  int close_mosaic = 10;
  int patience = 100;
  int most_detections = kMostDetections;
  RecipeRequest recipe;
  Augmentation augmentation;
  DecompositionRequest decomposition;
  HardwareRequest hardware;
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
