// YOLOv8's loss: task-aligned assignment, then CIoU, binary cross-entropy and distribution focal
// loss, with the gradients of the logits.
#pragma once

#include "kernels/detection_head.h"
#include "kernels/labels.h"

namespace rankfold {

struct DetectionLossTerms {
  float box = 0;
  float classes = 0;
  float distribution = 0;
};

struct DetectionLoss {
  DetectionHead head;
  Ragged<Label> truths;
  DetectionLossTerms gains{.box = 7.5F, .classes = 0.5F, .distribution = 1.5F};
  /// Overwritten with the three terms, gains applied.
  DetectionLossTerms* loss = nullptr;
  /// Overwritten with the gradient of batch size * (sum of the terms). Empty for the loss alone.
  DetectionHead gradients;
  void* scratch = nullptr;
};

size_t scratch_bytes(const DetectionLoss& op, Cpu on);
size_t scratch_bytes(const DetectionLoss& op, Cuda on);

void run(const DetectionLoss& op, Cpu on);
void run(const DetectionLoss& op, Cuda on);

}  // namespace rankfold
