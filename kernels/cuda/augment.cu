// output = to_unit(shifted colour of sample_canvas). A thread owns a few pixels below one another,
// and a block a patch one warp wide, so that the taps that neighbours share come from L1 at any
// angle. Each source pixel then leaves memory about once, and instructions limit the speed.
#include "kernels/cuda/launch.cuh"
#include "kernels/math/augment.h"

namespace rankfold {
namespace cuda {
namespace {

// A thread reads the recipe and finds its output once for this many pixels.
constexpr int kRowsPerThread = 4;
// Small blocks, so that one 640 px picture still gives each multiprocessor several.
constexpr int kWarps = 4;

template <class T>
struct alignas(4 * sizeof(T)) PaddedPixel {
  T channels[4];
};

struct LoadPixel {
  const uint8_t* pixels;

  // For the host too, as the formula that calls it is.
  RANKFOLD_INLINE math::Rgb<float> operator()(const Tile& tile, float column, float row) const {
    const unsigned offset = static_cast<int>(row) * (3 * tile.width) + 3 * static_cast<int>(column);
    const uint8_t* rgb = pixels + tile.first_byte + offset;
    return {static_cast<float>(rgb[0]), static_cast<float>(rgb[1]), static_cast<float>(rgb[2])};
  }
};

template <class T>
__global__ void __launch_bounds__(kWarpSize* kWarps) render_samples(const RenderSamples op) {
  const int image = blockIdx.z;
  const int first_row = (blockIdx.y * kWarps + threadIdx.y) * kRowsPerThread;
  const int column = blockIdx.x * kWarpSize + threadIdx.x;
  const Shape& shape = op.output.shape;
  if (first_row >= shape.h || column >= shape.w) return;

  const Recipe& recipe = op.recipes[image];
  math::Rgb<float> colours[kRowsPerThread];
#pragma unroll
  for (int row = 0; row < kRowsPerThread; ++row) {
    const math::Point<float> pixel{static_cast<float>(column), static_cast<float>(first_row + row)};
    colours[row] = math::sample_canvas(recipe, pixel, LoadPixel{op.pixels});
  }
  if (recipe.colour.changes_anything()) {
#pragma unroll
    for (math::Rgb<float>& colour : colours) {
      colour = math::to_rgb(math::shifted(math::to_hsv(colour), recipe.colour));
    }
  }
  auto* to = reinterpret_cast<PaddedPixel<T>*>(op.output.pixel<T>(image, first_row, column));
#pragma unroll
  for (int row = 0; row < kRowsPerThread; ++row) {
    const auto [red, green, blue] = math::to_unit(colours[row]);
    if (first_row + row < shape.h) to[row * shape.w] = {{T(red), T(green), T(blue), T(0.0F)}};
  }
}

/// A warp owns one picture. Each lane writes behind the labels that the lanes before it keep.
__global__ void transform_labels(const TransformLabels op) {
  const int image = blockIdx.x;
  const int lane = threadIdx.x;
  const Recipe& recipe = op.recipes[image];
  int count = 0;
  for (const Tile& tile : recipe.tiles) {
    for (int first = 0; first < tile.label_count; first += kWarpSize) {
      math::MovedLabel moved;
      if (first + lane < tile.label_count) moved = math::move_label(op, recipe, tile, first + lane);
      const unsigned keepers = __ballot_sync(kAllLanes, moved.is_kept);
      const int kept_before = __popc(keepers & ((1U << lane) - 1));
      if (moved.is_kept) op.output.of(image)[count + kept_before] = moved.label;
      count += __popc(keepers);
    }
  }
  if (lane == 0) op.output.counts[image] = count;
}

}  // namespace
}  // namespace cuda

void run(const RenderSamples& op, Cuda on) {
  const Shape& shape = op.output.shape;
  const cuda::Grid grid{
      .blocks = dim3(ceil_div(shape.w, cuda::kWarpSize),
                     ceil_div(shape.h, cuda::kWarps * cuda::kRowsPerThread), shape.n),
      .threads = dim3(cuda::kWarpSize, cuda::kWarps)};
  with_element_type(op.output.dtype,
                    [&]<class T>(T) { cuda::launch(cuda::render_samples<T>, grid, on, op); });
}

void run(const TransformLabels& op, Cuda on) {
  cuda::launch(cuda::transform_labels, {.blocks = dim3(op.shape.n), .threads = cuda::kWarpSize}, on,
               op);
}

}  // namespace rankfold
