#include "train/yolo_validation.h"

#include <algorithm>

#include "core/error.h"
#include "io/checkpoint.h"
#include "train/progress.h"

namespace rankfold {
namespace {

/// Scores compare class ids, so they mean nothing unless both sides number the classes alike.
void check_classes(const YoloValidation& job, const Detector& detector,
                   const std::vector<std::string>& names) {
  require_input(detector.net->config().classes == std::ssize(names),
                "{} detects {} classes, but {} has {}", job.weights.string(),
                detector.net->config().classes, job.data.string(), names.size());
  for (size_t id = 0; id < detector.class_names.size(); ++id) {
    const std::string& name = detector.class_names[id];
    if (name == names[id]) continue;
    const auto elsewhere = std::ranges::find(names, name);
    require_input(elsewhere == names.end(), "'{}' is class {} in {}, but class {} in {}", name, id,
                  job.weights.string(), elsewhere - names.begin(), job.data.string());
    say("Note: class {} is '{}' in the weights and '{}' in the data", id, name, names[id]);
  }
}

}  // namespace

YoloValidationResult validate_yolo(const YoloValidation& job) {
  const Hardware hardware = open_hardware(job.hardware);
  const Detector detector = load_detector(job.weights);
  const DetectionDataset dataset = open_dataset(job.data);
  check_classes(job, detector, dataset.class_names);

  DetectionValidator::Options options = job.options;
  options.imgsz = usable_imgsz(job.imgsz.value_or(detector.imgsz));
  options.chains = job.hardware.chains;
  const PictureCache pictures =
      load_pictures(hardware.device, dataset.read(job.split), job.split, options.imgsz);
  const Weights weights(*detector.net, hardware.device, hardware.precision);
  Arena arena(hardware.device);
  DetectionValidator validator(*detector.net, weights, pictures, arena, options);
  return {dataset.class_names, validator.run().metrics};
}

}  // namespace rankfold
