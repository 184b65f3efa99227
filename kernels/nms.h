// From a head's logits to each picture's detections: decoding and non-maximum suppression.
#pragma once

#include "kernels/detection_head.h"
#include "kernels/labels.h"

namespace rankfold {

struct NmsOptions {
  /// A candidate's score must exceed this, which a NaN does not.
  float confidence = 0.25F;
  /// A candidate goes if its IoU with a kept box of its class exceeds this.
  float iou = 0.7F;
  /// Whether every class of an anchor is a candidate, as in validation, or only its best.
  bool every_class = false;
  int max_candidates = 30000;
};

struct DecodeAndSuppress {
  DetectionHead head;
  NmsOptions options;
  /// The best `capacity` of each picture, by falling score, then rising anchor and class.
  Ragged<Detection> detections;
  void* scratch = nullptr;
};

size_t scratch_bytes(const DecodeAndSuppress& op, Cpu on);
size_t scratch_bytes(const DecodeAndSuppress& op, Cuda on);

void run(const DecodeAndSuppress& op, Cpu on);
void run(const DecodeAndSuppress& op, Cuda on);

}  // namespace rankfold
