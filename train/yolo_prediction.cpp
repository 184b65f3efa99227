#include "train/yolo_prediction.h"

#include "io/draw.h"
#include "train/progress.h"
#include "train/run_folder.h"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

/// Mirrors the source's folders, and adds .jpg rather than replace an extension, so that different
/// pictures keep different names.
fs::path drawing_path(const fs::path& folder, const fs::path& source, const fs::path& picture) {
  fs::path path =
      folder / (picture == source ? picture.filename() : picture.lexically_relative(source));
  if (path.extension() != ".jpg" && path.extension() != ".png") path += ".jpg";
  while (fs::exists(path)) path += ".jpg";
  fs::create_directories(path.parent_path());
  return path;
}

}  // namespace

YoloPredictionResult predict(const Detector& detector, const Prediction& job) {
  check_output_folder(job.out);
  const Hardware hardware = open_hardware(job.hardware);

  DetectionPredictor::Options options = job.options;
  options.imgsz = usable_imgsz(job.imgsz.value_or(detector.imgsz));
  options.chains = job.hardware.chains;
  DetectionPredictor predictor(*detector.net, hardware.device, hardware.precision, options);

  YoloPredictionResult result{.class_names = detector.display_names()};
  fs::path folder;
  for_each_picture(job.source, [&](const fs::path& file, Image& picture) {
    const std::vector<Detection> detections = predictor.detect(picture);
    if (job.draws) {
      if (folder.empty()) folder = create_output_folder(job.out, "runs/detect/predict");
      draw_detections(picture, detections, result.class_names);
      write_image(drawing_path(folder, job.source, file), picture);
    }
    result.pictures.push_back({file, picture.size(), detections});
  });
  if (job.draws) say("The pictures with their detections are in {}", folder.string());
  return result;
}

}  // namespace rankfold
