// Plain loops: all of this is under a thousandth of a step.
#include "kernels/math/classification.h"

#include "kernels/cpu/parallel.h"

namespace rankfold {

void run(const CropSamples& op, Cpu on) {
  const Shape& shape = op.images.shape;
  const int area = shape.h * shape.w;
  with_element_type(op.images.dtype, [&]<class T>(T) {
    cpu::parallel_for(on, shape.n, [&](int64_t image, int /*thread*/) {
      for (int pixel = 0; pixel < area; ++pixel) {
        math::write_cropped<T>(op, math::pixel_at(shape, static_cast<int>(image) * area + pixel));
      }
    });
  });
}

void run(const CrossEntropy& op, Cpu /*on*/) {
  *op.terms = {};
  with_element_type(op.logits.dtype, [&]<class T>(T) {
    for (int sample = 0; sample < op.logits.shape.n; ++sample) {
      const ClassLossTerms own = math::cross_entropy<T>(op, sample);
      op.terms->cross_entropy += own.cross_entropy;
      op.terms->accuracy += own.accuracy;
    }
  });
}

void run(const LogSoftmax& op, Cpu /*on*/) {
  with_element_type(op.logits.dtype, [&]<class T>(T) {
    for (int sample = 0; sample < op.logits.shape.n; ++sample) {
      math::write_log_softmax<T>(op, sample);
    }
  });
}

}  // namespace rankfold
