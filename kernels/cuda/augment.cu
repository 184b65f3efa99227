// output = to_unit(shifted colour of sample_canvas). A thread owns one pixel, which it stores at
// once, and a block a patch of the output, so that the taps that neighbours share come from L1 at
// any angle. Each source pixel then leaves memory about once.
#include "kernels/cuda/launch.cuh"
#include "kernels/math/augment.h"

namespace rankfold {
namespace cuda {
namespace {

// A patch is one warp wide. Its rows share all but about one row of taps with each other.
constexpr int kPatchRows = 8;

template <class T>
struct alignas(4 * sizeof(T)) PaddedPixel {
  T channels[4];
};

struct LoadPixel {
  const uint8_t* pixels;

  // For the host too, as the formula that calls it is.
  RANKFOLD_INLINE math::Rgb<float> operator()(const Tile& tile, float column, float row) const {
    const int pixel = static_cast<int>(row) * tile.width + static_cast<int>(column);
    const uint8_t* rgb = pixels + tile.first_byte + 3 * pixel;
    return {static_cast<float>(rgb[0]), static_cast<float>(rgb[1]), static_cast<float>(rgb[2])};
  }
};

template <class T>
__global__ void __launch_bounds__(kWarpSize* kPatchRows) render_samples(const RenderSamples op) {
  const int image = blockIdx.z;
  const int row = blockIdx.y * kPatchRows + threadIdx.y;
  const int column = blockIdx.x * kWarpSize + threadIdx.x;
  if (row >= op.output.shape.h || column >= op.output.shape.w) return;
  const math::Point<float> pixel{static_cast<float>(column), static_cast<float>(row)};
  const Recipe& recipe = op.recipes[image];
  math::Rgb<float> colour = math::sample_canvas(recipe, pixel, LoadPixel{op.pixels});
  if (recipe.colour.changes_anything()) {
    colour = math::to_rgb(math::shifted(math::to_hsv(colour), recipe.colour));
  }
  const auto [red, green, blue] = math::to_unit(colour);
  *reinterpret_cast<PaddedPixel<T>*>(op.output.pixel<T>(image, row, column)) = {
      {T(red), T(green), T(blue), T(0.0F)}};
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
  const cuda::Grid grid{.blocks = dim3(ceil_div(shape.w, cuda::kWarpSize),
                                       ceil_div(shape.h, cuda::kPatchRows), shape.n),
                        .threads = dim3(cuda::kWarpSize, cuda::kPatchRows)};
  with_element_type(op.output.dtype,
                    [&]<class T>(T) { cuda::launch(cuda::render_samples<T>, grid, on, op); });
}

void run(const TransformLabels& op, Cuda on) {
  cuda::launch(cuda::transform_labels, {.blocks = dim3(op.shape.n), .threads = cuda::kWarpSize}, on,
               op);
}

}  // namespace rankfold
