// The operations that follow an anchor-free detection head.
#pragma once

#include <vector>

#include "kernels/detection_loss.h"
#include "kernels/nms.h"
#include "layers/activation.h"
#include "layers/ragged.h"

namespace rankfold {

/// As `HeadLevel`. The logits must be plain.
struct HeadOutput {
  Activation box_logits;
  Activation class_logits;
  int stride = 0;
};

/// Returns an array of one `DetectionLossTerms`. In training, this is where `Tape::backward`
/// starts, and the logits must have no other consumer.
Tensor detection_loss(Tape& tape, const std::vector<HeadOutput>& head,
                      const RaggedTensor<Label>& truths);

void decode_and_suppress(Tape& tape, const std::vector<HeadOutput>& head, const NmsOptions& options,
                         const RaggedTensor<Detection>& detections);

}  // namespace rankfold
