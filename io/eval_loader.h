// Validation batches: pictures of similar proportions together, each centred in its batch's shape.
#pragma once

#include <vector>

#include "io/batch.h"
#include "kernels/augment.h"
#include "layers/device_queue.h"

namespace rankfold {

struct EvalPicture {
  /// Its index in the cache's split.
  int sample = 0;
  /// In the pixels of the batch.
  std::vector<Label> labels;
};

struct EvalBatch {
  /// {pictures, height, width, 3}
  Shape shape;
  std::vector<EvalPicture> pictures;
};

class EvalLoader {
 public:
  struct Options {
    int imgsz = 640;
    int batch = 16;
    DType precision = DType::kFloat32;
    /// A batch's shape follows its pictures, so scores vary a little with `batch`. Otherwise every
    /// batch is `imgsz` square.
    bool rectangular = true;
  };

  /// `cache` must outlive the loader, which starts rewound.
  EvalLoader(const PictureCache& cache, const Options& options);

  const std::vector<EvalBatch>& batches() const { return batches_; }

  /// Goes back to the first batch. Waits for the device.
  void rewind() const { queue_.reset(); }

  /// Records making the next batch, whichever that is at a replay; `shape` must be its shape. The
  /// labels on the device are those of `batches()`.
  Batch record_next(Tape& tape, Shape shape) const;

 private:
  const PictureCache* cache_;
  DType precision_;
  std::vector<EvalBatch> batches_;
  DeviceQueue<Recipe> queue_;
};

}  // namespace rankfold
