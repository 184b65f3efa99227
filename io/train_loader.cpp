#include "io/train_loader.h"

#include "io/shuffle.h"

namespace rankfold {

TrainLoader::TrainLoader(const PictureCache& cache, const Options& options)
    : cache_(&cache), options_(options), queue_(cache.device(), cache.size()) {
  validate(options.augmentation);
}

int TrainLoader::label_capacity() const {
  // Partners are drawn with replacement, so the fullest picture may fill every tile.
  return cache_->most_labels() * (options_.augmentation.mosaic > 0 ? Recipe::kMostTiles : 1);
}

void TrainLoader::begin_epoch(int epoch, bool mosaic) const {
  Augmentation augmentation = options_.augmentation;
  if (!mosaic) augmentation.mosaic = 0;
  const Random random = Random(options_.seed).fork("data").fork(epoch);
  std::vector<Recipe> recipes;
  for (const int sample : shuffled_indices(size(), random.fork("order"))) {
    recipes.push_back(random_recipe(cache_->pictures(), sample, options_.imgsz, augmentation,
                                    random.fork("sample").fork(sample)));
  }
  queue_.reset(recipes);
}

Batch TrainLoader::record_next(Tape& tape, int count) const {
  require(count > 0 && count <= size(), "loader: cannot take {} of {} samples", count, size());
  return record_batch(tape, *cache_, queue_.pop(tape, "input.recipes", count),
                      {.shape = {count, options_.imgsz, options_.imgsz, Image::kChannels},
                       .precision = options_.precision,
                       .label_capacity = label_capacity(),
                       .drops_remnants = true});
}

}  // namespace rankfold
