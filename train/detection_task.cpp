#include "train/detection_task.h"

#include <cmath>

namespace rankfold {

DetectionTask::DetectionTask(const Detector& detector, const PictureCache& training,
                             const PictureCache& validation, Arena& arena, const Options& options)
    : detector_(&detector),
      validation_(&validation),
      arena_(&arena),
      options_(options),
      loader_(training, options.loading) {}

void DetectionTask::begin_epoch(int epoch) {
  loader_.begin_epoch(epoch, options_.first_plain_epoch < 0 || epoch < options_.first_plain_epoch);
}

Tensor DetectionTask::record_loss(Pass& pass, int samples) {
  const Batch batch = loader_.record_next(pass.tape(), samples);
  return detection_loss(pass.tape(), (*detector_->net)(pass, batch.images), batch.labels);
}

Evaluation DetectionTask::evaluate(const Weights& weights) {
  if (!validator_) {
    validator_.emplace(*detector_->net, weights, *validation_, *arena_, options_.validation);
  }
  const auto [metrics, loss] = validator_->run();
  history_.push_back(metrics);
  return {
      .fitness = std::round(metrics.map50_95 * 1e5) / 1e5,
      .columns = {{"metrics/precision(B)", metrics.precision},
                  {"metrics/recall(B)", metrics.recall},
                  {"metrics/mAP50(B)", metrics.map50},
                  {"metrics/mAP50-95(B)", metrics.map50_95},
                  {"val/box_loss", loss.box},
                  {"val/cls_loss", loss.classes},
                  {"val/dfl_loss", loss.distribution}},
      .summary = fmt::format("P {:.3f}  R {:.3f}  mAP50 {:.3f}  mAP50-95 {:.3f}", metrics.precision,
                             metrics.recall, metrics.map50, metrics.map50_95)};
}

void DetectionTask::save(const std::filesystem::path& checkpoint) {
  save_detector(checkpoint, *detector_);
}

}  // namespace rankfold
