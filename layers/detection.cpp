#include "layers/detection.h"

namespace rankfold {
namespace {

void check_head(const std::vector<HeadOutput>& head, int images) {
  require(!head.empty() && head.size() <= DetectionHead::kCapacity,
          "detection: a head has 1 to {} levels, not {}", DetectionHead::kCapacity, head.size());
  const int classes = head.front().class_logits.shape().c;
  for (const auto& [boxes, scores, stride] : head) {
    require(boxes.is_plain() && scores.is_plain(), "detection: the logits must be plain");
    const DType dtype = head.front().box_logits.raw.dtype();
    require(boxes.raw.dtype() == dtype && scores.raw.dtype() == dtype,
            "detection: the logits must all be {}", name_of(dtype));
    const Shape cells{images, boxes.shape().h, boxes.shape().w};
    require(boxes.shape() == cells.with_channels(4 * kDistanceBins) &&
                scores.shape() == cells.with_channels(classes),
            "detection: logits {} and {} do not suit {} pictures and {} classes",
            to_string(boxes.shape()), to_string(scores.shape()), images, classes);
  }
}

DetectionHead read_logits(Binder& bind, const std::vector<HeadOutput>& head) {
  DetectionHead levels;
  for (const auto& [boxes, scores, stride] : head) {
    levels.push_back({bind.read(boxes.raw), bind.read(scores.raw), stride});
  }
  return levels;
}

}  // namespace

Tensor detection_loss(Tape& tape, const std::vector<HeadOutput>& head,
                      const RaggedTensor<Label>& truths) {
  check_head(head, truths.images());
  const bool is_training = static_cast<bool>(head.front().box_logits.gradient);
  Tensor loss = Tensor::planned_array<DetectionLossTerms>(1);
  tape.launch("detection loss", [=](Binder& bind) {
    DetectionLoss op{.head = read_logits(bind, head),
                     .truths = truths.read(bind),
                     .loss = bind.write<DetectionLossTerms>(loss)};
    if (!is_training) return op;
    for (const auto& [boxes, scores, stride] : head) {
      op.gradients.push_back({bind.write(boxes.gradient), bind.write(scores.gradient), stride});
    }
    return op;
  });
  if (!is_training) return loss;
  for (const auto& [boxes, scores, stride] : head) {
    tape.gradients().add_writer(boxes.gradient);
    tape.gradients().add_writer(scores.gradient);
  }
  return loss;
}

void decode_and_suppress(Tape& tape, const std::vector<HeadOutput>& head, const NmsOptions& options,
                         const RaggedTensor<Detection>& detections) {
  check_head(head, detections.images());
  tape.launch("decode and suppress", [=](Binder& bind) {
    return DecodeAndSuppress{read_logits(bind, head), options, detections.write(bind)};
  });
}

}  // namespace rankfold
