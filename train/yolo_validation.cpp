#include "train/yolo_validation.h"

namespace rankfold {

YoloValidationResult validate(const Detector& detector, const Validation& job) {
  const Hardware hardware = open_hardware(job.hardware);
  const DetectionDataset dataset = open_dataset(job.data);
  check_classes({job.weights, detector.net->config().classes, detector.class_names}, job.data,
                dataset.class_names);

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
