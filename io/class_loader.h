// A classification split on a device, from which each replay crops its next batch.
#pragma once

#include "core/random.h"
#include "io/class_dataset.h"
#include "kernels/classification.h"
#include "layers/device_queue.h"

namespace rankfold {

class ClassLoader {
 public:
  struct Batch {
    Tensor images;
    /// An array of int32_t.
    Tensor labels;
  };

  ClassLoader(const Device& device, const LabelledPictures& pictures, InputScale scale,
              DType precision);

  int size() const { return size_; }

  /// Shuffles. With `augments`, each sample moves by up to 4 pixels each way and may be mirrored;
  /// that depends on `random` and the picture alone.
  void begin_epoch(const Random& random, bool augments) const;
  /// The pictures as they are, in order.
  void rewind() const;

  Batch record_next(Tape& tape, int count) const;

 private:
  int size_;
  InputScale scale_;
  DType precision_;
  Tensor pixels_;
  Tensor labels_;
  DeviceQueue<Crop> crops_;
};

}  // namespace rankfold
