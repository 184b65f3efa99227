#include "io/eval_loader.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "io/recipes.h"
#include "kernels/math/augment.h"

namespace rankfold {
namespace {

/// For pictures whose height over width lies between the two aspects. The extra half step leaves a
/// margin on every side.
ImageSize rectangle_for(double least_aspect, double most_aspect, int imgsz) {
  const auto side = [&](double share) {
    return kInputMultiple * static_cast<int>(std::ceil(share * imgsz / kInputMultiple + 0.5));
  };
  return {.width = side(std::min(1.0, 1 / least_aspect)),
          .height = side(std::min(1.0, most_aspect))};
}

}  // namespace

EvalLoader::EvalLoader(const PictureCache& cache, const Options& options)
    : cache_(&cache), precision_(options.precision), queue_(cache.device(), cache.size()) {
  require(options.batch > 0, "loader: a batch of {} is empty", options.batch);
  const auto aspect_of = [&](int sample) {
    const ImageSize size = cache.split().samples[sample].size;
    return static_cast<double>(size.height) / size.width;
  };
  std::vector<int> order(cache.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int sample) { return std::pair(aspect_of(sample), sample); });

  std::vector<Recipe> recipes;
  for (std::span<const int> rest = order; !rest.empty();) {
    const int count = std::min(options.batch, static_cast<int>(rest.size()));
    const ImageSize size =
        options.rectangular
            ? rectangle_for(aspect_of(rest[0]), aspect_of(rest[count - 1]), options.imgsz)
            : ImageSize{options.imgsz, options.imgsz};
    EvalBatch batch{.shape = {count, size.height, size.width, Image::kChannels}};
    for (const int sample : rest.first(count)) {
      recipes.push_back(plain_recipe(cache.pictures()[sample], size));
      EvalPicture& picture = batch.pictures.emplace_back(EvalPicture{.sample = sample});
      for (const auto& [box, class_id] : cache.labels_of(sample)) {
        picture.labels.push_back({math::on_canvas(recipes.back().tiles.items[0], box), class_id});
      }
    }
    batches_.push_back(std::move(batch));
    rest = rest.subspan(count);
  }
  queue_.reset(recipes);
}

Batch EvalLoader::record_next(Tape& tape, Shape shape) const {
  require(std::ranges::count(batches_, shape, &EvalBatch::shape) > 0,
          "loader: no batch has the shape {}", to_string(shape));
  return record_batch(
      tape, *cache_, queue_.pop(tape, "input.recipes", shape.n),
      {.shape = shape, .precision = precision_, .label_capacity = cache_->most_labels()});
}

}  // namespace rankfold
