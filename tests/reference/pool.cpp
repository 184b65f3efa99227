#include "reference/pool.h"

#include <cmath>
#include <optional>

namespace rankfold::reference {
namespace {

struct Place {
  int n = 0;
  int h = 0;
  int w = 0;
  int c = 0;
};

Place place_of(Shape shape, int64_t index) {
  const auto pixel = static_cast<int>(index / shape.c);
  return {pixel / shape.w / shape.h, pixel / shape.w % shape.h, pixel % shape.w,
          static_cast<int>(index % shape.c)};
}

std::optional<int64_t> index_under(const Array& input, const ConvGeometry& window, Place output,
                                   int tap) {
  const int h = output.h * window.stride.h - window.padding.h + tap / window.kernel.w;
  const int w = output.w * window.stride.w - window.padding.w + tap % window.kernel.w;
  if (h < 0 || h >= input.shape.h || w < 0 || w >= input.shape.w) return std::nullopt;
  return input.index(output.n, h, w, output.c);
}

int64_t index_of_source(const Array& small, Shape large, int64_t index) {
  const Place place = place_of(large, index);
  return small.index(place.n, place.h / 2, place.w / 2, place.c);
}

}  // namespace

Array max_pool_winners(const Array& input, const ConvGeometry& window) {
  Array winners(window.output_shape(input.shape, input.shape.c));
  for (int64_t index = 0; index < winners.shape.elements(); ++index) {
    std::optional<double> best;
    for (int tap = 0; tap < window.kernel.h * window.kernel.w; ++tap) {
      const auto source = index_under(input, window, place_of(winners.shape, index), tap);
      if (!source || (best && input.values[*source] <= *best)) continue;
      best = input.values[*source];
      winners.values[index] = tap;
    }
  }
  return winners;
}

Array pick_taps(const Array& input, const Array& taps, const ConvGeometry& window) {
  Array output(taps.shape);
  for (int64_t index = 0; index < taps.shape.elements(); ++index) {
    const auto tap = static_cast<int>(taps.values[index]);
    const auto source = index_under(input, window, place_of(taps.shape, index), tap);
    output.values[index] = source ? input.values[*source] : std::nan("");
  }
  return output;
}

Array pick_taps_backward(Shape input, const Array& taps, const ConvGeometry& window,
                         const Array& output_gradient) {
  Array gradient(input);
  for (int64_t index = 0; index < taps.shape.elements(); ++index) {
    const auto tap = static_cast<int>(taps.values[index]);
    const auto source = index_under(gradient, window, place_of(taps.shape, index), tap);
    if (source) gradient.values[*source] += output_gradient.values[index];
  }
  return gradient;
}

Array average_pool(const Array& input, Extent window) {
  const auto [images, height, width, channels] = input.shape;
  Array output({images, height / window.h, width / window.w, channels});
  for (int index = 0; index < std::ssize(input.values); ++index) {
    const int pixel = index / channels;
    output(pixel / width / height, pixel / width % height / window.h, pixel % width / window.w,
           index % channels) += input.values[index] / (window.h * window.w);
  }
  return output;
}

Array average_pool_backward(const Array& output_gradient, Extent window) {
  const Shape small = output_gradient.shape;
  Array gradient({small.n, small.h * window.h, small.w * window.w, small.c});
  const auto [images, height, width, channels] = gradient.shape;
  for (int index = 0; index < std::ssize(gradient.values); ++index) {
    const int pixel = index / channels;
    gradient.values[index] =
        output_gradient(pixel / width / height, pixel / width % height / window.h,
                        pixel % width / window.w, index % channels) /
        (window.h * window.w);
  }
  return gradient;
}

Array upsample(const Array& input) {
  Array output({input.shape.n, 2 * input.shape.h, 2 * input.shape.w, input.shape.c});
  for (int64_t index = 0; index < output.shape.elements(); ++index) {
    output.values[index] = input.values[index_of_source(input, output.shape, index)];
  }
  return output;
}

Array upsample_backward(const Array& output_gradient) {
  const Shape large = output_gradient.shape;
  Array gradient({large.n, large.h / 2, large.w / 2, large.c});
  for (int64_t index = 0; index < large.elements(); ++index) {
    gradient.values[index_of_source(gradient, large, index)] += output_gradient.values[index];
  }
  return gradient;
}

}  // namespace rankfold::reference
