// Shuffled, augmented batches. The host draws an epoch's recipes at once; each replay of a recorded
// step then takes the next ones on the device.
#pragma once

#include "io/batch.h"
#include "io/recipes.h"
#include "layers/device_queue.h"

namespace rankfold {

class TrainLoader {
 public:
  struct Options {
    int imgsz = 640;
    uint64_t seed = 0;
    DType precision = DType::kFloat32;
    Augmentation augmentation;
  };

  /// `cache` must outlive the loader.
  TrainLoader(const PictureCache& cache, const Options& options);

  /// The samples of an epoch.
  int size() const { return cache_->size(); }

  /// Room for the fullest sample that can be drawn, with or without a mosaic.
  int label_capacity() const;

  /// The samples depend on the seed, `epoch` and `mosaic` alone, however they are cut into batches.
  /// Waits for the device.
  void begin_epoch(int epoch, bool mosaic) const;

  /// Records making the next `count` samples. An epoch's replays may take `size()` in all.
  Batch record_next(Tape& tape, int count) const;

 private:
  const PictureCache* cache_;
  Options options_;
  DeviceQueue<Recipe> queue_;
};

}  // namespace rankfold
