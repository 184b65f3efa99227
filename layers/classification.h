// The operations on a classifier's logits, which are plain and have one pixel for each sample.
#pragma once

#include "kernels/classification.h"
#include "layers/activation.h"

namespace rankfold {

/// `labels` is an array of int32_t. Returns an array of one `ClassLossTerms`, and starts the
/// backward pass: the logits must have no other consumer.
Tensor cross_entropy(Tape& tape, const Activation& logits, const Tensor& labels);

/// `output` has the logits' shape, in fp32.
void log_softmax(Tape& tape, const Activation& logits, const Tensor& output);

}  // namespace rankfold
