#include "train/detection_validator.h"

#include <algorithm>

#include "train/progress.h"

namespace rankfold {
namespace {

constexpr NmsOptions kValidationNms{.confidence = 0.001F, .iou = 0.7F, .every_class = true};

void warn_of_crowds(const PictureCache& pictures, int most_detections) {
  const auto crowded = std::ranges::count_if(pictures.pictures(), [&](const StoredPicture& one) {
    return one.label_count > most_detections;
  });
  if (crowded == 0) return;
  say("Note: {} pictures hold more than --max-det {} objects (up to {}), which limits recall",
      crowded, most_detections, pictures.most_labels());
}

}  // namespace

DetectionValidator::DetectionValidator(const YoloV8& net, const Weights& weights,
                                       const PictureCache& pictures, Arena& arena,
                                       const Options& options)
    : net_(&net),
      device_(arena.device()),
      most_detections_(options.most_detections),
      loader_(pictures, {.imgsz = options.imgsz,
                         .batch = options.batch,
                         .precision = weights.precision(),
                         .rectangular = options.rectangular}),
      losses_(device_, static_cast<int>(loader_.batches().size()), Placement::kHost),
      inference_(
          weights, arena, [this](Pass& pass, Shape shape) { record(pass, shape); },
          options.chains) {
  warn_of_crowds(pictures, most_detections_);
}

void DetectionValidator::record(Pass& pass, Shape shape) {
  if (!detections_.contains(shape.n)) {
    detections_[shape.n] = RaggedTensor<Detection>::allocate(device_, shape.n, most_detections_);
  }
  Tape& tape = pass.tape();
  const Batch batch = loader_.record_next(tape, shape);
  const std::vector<HeadOutput> head = (*net_)(pass, batch.images);
  losses_.push(tape, "log loss", detection_loss(tape, head, batch.labels));
  decode_and_suppress(tape, head, kValidationNms, detections_[shape.n]);
}

DetectionScores DetectionValidator::run() {
  loader_.rewind();
  losses_.reset();
  inference_.refresh();

  DetectionScorer scorer(net_->config().classes);
  const std::vector<EvalBatch>& batches = loader_.batches();
  inference_.run(batches.front().shape);
  for (auto batch = batches.begin(); batch != batches.end(); ++batch) {
    const auto detections = detections_.at(batch->shape.n).download();
    // A GPU works on the next batch while the host scores this one.
    if (const auto next = std::next(batch); next != batches.end()) inference_.run(next->shape);
    for (size_t index = 0; index < detections.size(); ++index) {
      scorer.add(detections[index], batch->pictures[index].labels);
    }
  }

  DetectionScores scores{.metrics = scorer.result()};
  const auto count = static_cast<float>(batches.size());
  for (const DetectionLossTerms& terms : losses_.pushed()) {
    scores.loss.box += terms.box / count;
    scores.loss.classes += terms.classes / count;
    scores.loss.distribution += terms.distribution / count;
  }
  return scores;
}

std::string format_table(const DetectionMetrics& metrics,
                         std::span<const std::string> class_names) {
  size_t width = 5;
  for (const ClassMetrics& one : metrics.classes) {
    width = std::max(width, class_names[one.class_id].size());
  }
  std::string table = fmt::format("{:<{}} {:>7} {:>9} {:>6} {:>6} {:>6} {:>8}\n", "Class", width,
                                  "Images", "Instances", "P", "R", "mAP50", "mAP50-95");
  const auto add_row = [&](std::string_view name, const auto& of) {
    table += fmt::format("{:<{}} {:7} {:9} {:6.3f} {:6.3f} {:6.3f} {:8.3f}\n", name, width,
                         of.images, of.instances, of.precision, of.recall, of.map50, of.map50_95);
  };
  add_row("all", metrics);
  for (const ClassMetrics& one : metrics.classes) add_row(class_names[one.class_id], one);
  return table;
}

}  // namespace rankfold
