// How kernels that sweep over pixels split them into tasks, and add up what those have summed.
#pragma once

#include <algorithm>
#include <functional>

#include "kernels/norm.h"

namespace rankfold::cpu {

/// Runs of consecutive pixels, chosen by shape alone.
class PixelParts {
 public:
  explicit PixelParts(Shape shape)
      : pixels_(static_cast<int>(shape.pixels())),
        per_part_(std::max(
            {ceil_div(pixels_, kMostParts), ceil_div(kLeastValues, shape.c), kLeastPixels})) {}

  int count() const { return ceil_div(pixels_, per_part_); }
  int begin(int part) const { return std::min(part * per_part_, pixels_); }
  int end(int part) const { return begin(part + 1); }

 private:
  /// Several for each core of a large machine, yet few partial sums.
  static constexpr int kMostParts = 256;
  /// Enough work to pay for handing out a task, and for fetching its channels' parameters.
  static constexpr int kLeastValues = 8192;
  static constexpr int kLeastPixels = 64;

  int pixels_;
  int per_part_;
};

/// Where the parts of a sweep leave their sums.
inline PartialSums sums_over(Shape shape, void* scratch) {
  return {static_cast<float*>(scratch), PixelParts(shape).count(), shape.c};
}

/// Those of a gradient's delivery; empty if `sink` finishes nothing.
inline PartialSums delivery_sums(const GradientSink& sink, void* scratch = nullptr) {
  return sink.finishes.empty() ? PartialSums() : sums_over(sink.gradient.shape, scratch);
}

/// Adds the sum of the `parts` rows of `sums`, each `count` long, to `totals`. Spoils `sums`.
inline void add_parts_to(float* totals, float* sums, int parts, int count) {
  for (int64_t part = 1; part < parts; ++part) {
    std::transform(sums, sums + count, sums + part * count, sums, std::plus{});
  }
  std::transform(totals, totals + count, sums, totals, std::plus{});
}

}  // namespace rankfold::cpu
