#include "layers/classification.h"

#include "core/error.h"

namespace rankfold {
namespace {

void check_logits(const Activation& logits) {
  require(logits.is_plain() && logits.shape().pixels() == logits.shape().n,
          "classification: the logits {} must be plain, with one pixel for each sample",
          to_string(logits.shape()));
}

}  // namespace

Tensor cross_entropy(Tape& tape, const Activation& logits, const Tensor& labels) {
  check_logits(logits);
  require(logits.gradient && labels.shape().pixels() == logits.shape().n,
          "cross-entropy: it needs trained logits, and a label for each of their {} samples",
          logits.shape().n);
  Tensor terms = Tensor::planned_array<ClassLossTerms>(1);
  tape.launch("cross-entropy", [=](Binder& bind) {
    return CrossEntropy{bind.read(logits.raw), bind.read<int32_t>(labels),
                        bind.write<ClassLossTerms>(terms), bind.write(logits.gradient)};
  });
  tape.gradients().add_writer(logits.gradient);
  return terms;
}

void log_softmax(Tape& tape, const Activation& logits, const Tensor& output) {
  check_logits(logits);
  require(output.shape() == logits.shape() && output.dtype() == DType::kFloat32,
          "log-softmax: the output must be fp32 {}", to_string(logits.shape()));
  tape.launch("log-softmax",
              [=](Binder& bind) { return LogSoftmax{bind.read(logits.raw), bind.write(output)}; });
}

}  // namespace rankfold
