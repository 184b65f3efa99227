// One pixel of a classifier's input, and one sample of its logits. `T` is the views' element.
#pragma once

#include "kernels/classification.h"
#include "kernels/math/scalar.h"
#include "kernels/math/window.h"

namespace rankfold::math {

template <class T>
RANKFOLD_INLINE void write_cropped(const CropSamples& op, Pixel at) {
  constexpr int kColours = 3;
  const Shape& shape = op.images.shape;
  const Crop crop = op.crops[at.image];
  const int row = at.row - crop.rows_down;
  const int column = (crop.mirrors ? shape.w - 1 - at.column : at.column) - crop.columns_right;
  const bool is_inside = row >= 0 && row < shape.h && column >= 0 && column < shape.w;
  const int64_t stored = (int64_t{crop.picture} * shape.h + row) * shape.w + column;
  for (int colour = 0; colour < kColours; ++colour) {
    const float byte = is_inside ? op.pixels[kColours * stored + colour] : 0;
    op.images.pixel<T>(at.index)[colour] =
        T((byte / 255 - op.scale.mean[colour]) / op.scale.deviation[colour]);
  }
  if (at.row == 0 && at.column == 0) op.labels[at.image] = op.stored_labels[crop.picture];
}

template <class T>
class Softmax {
 public:
  RANKFOLD_INLINE Softmax(const View& logits, int sample) : logits_(logits.pixel<T>(sample)) {
    for (int index = 1; index < logits.shape.c; ++index) {
      if (logit(index) > logit(best_)) best_ = index;
    }
    float total = 0;
    for (int index = 0; index < logits.shape.c; ++index) total += exp(logit(index) - logit(best_));
    log_total_ = log(total);
  }

  /// The first of the likeliest classes.
  RANKFOLD_INLINE int best() const { return best_; }
  RANKFOLD_INLINE float log_probability(int index) const {
    return logit(index) - logit(best_) - log_total_;
  }

 private:
  RANKFOLD_INLINE float logit(int index) const { return static_cast<float>(logits_[index]); }

  const T* logits_;
  int best_ = 0;
  float log_total_ = 0;
};

/// Writes the sample's gradient, and returns its share of the terms.
template <class T>
RANKFOLD_INLINE ClassLossTerms cross_entropy(const CrossEntropy& op, int sample) {
  const Softmax<T> softmax(op.logits, sample);
  const int label = op.labels[sample];
  const float share = 1.0F / static_cast<float>(op.logits.shape.n);
  for (int index = 0; index < op.logits.shape.c; ++index) {
    const float probability = exp(softmax.log_probability(index));
    op.gradient.pixel<T>(sample)[index] =
        T(share * (index == label ? probability - 1 : probability));
  }
  return {-share * softmax.log_probability(label), softmax.best() == label ? share : 0};
}

template <class T>
RANKFOLD_INLINE void write_log_softmax(const LogSoftmax& op, int sample) {
  const Softmax<T> softmax(op.logits, sample);
  for (int index = 0; index < op.logits.shape.c; ++index) {
    op.output.pixel<float>(sample)[index] = softmax.log_probability(index);
  }
}

}  // namespace rankfold::math
