// Renders samples with math::render_pixel. A task owns one row of the output and a vector some
// neighbouring pixels of it. The four gathers of each vector limit the speed.
#include "kernels/math/augment.h"

#include "kernels/cpu/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/augment.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {

inline bool in_any_lane(Mask condition) { return !hn::AllFalse(FloatTag(), condition.lanes); }

namespace {

constexpr int kPixelStride = 4;

/// Reads each pixel's three bytes, and the one after them, as a word.
struct GatherPixels {
  const uint8_t* pixels;

  math::Rgb<Floats> operator()(const Tile& tile, Floats column, Floats row) const {
    const IntTag ints;
    const auto offsets =
        hn::Add(hn::Mul(hn::ConvertTo(ints, row.lanes), hn::Set(ints, 3 * tile.width)),
                hn::ConvertTo(ints, (column * Floats(3.0F)).lanes));
    const auto* picture = reinterpret_cast<const int32_t*>(pixels + tile.first_byte);
    const auto words = hn::GatherOffset(ints, picture, offsets);
    return {low_byte(words), low_byte(hn::ShiftRight<8>(words)),
            low_byte(hn::ShiftRight<16>(words))};
  }

  static Floats low_byte(hn::Vec<IntTag> words) {
    return Floats(hn::ConvertTo(FloatTag(), hn::And(words, hn::Set(IntTag(), 0xFF))));
  }
};

template <class T>
void store_pixels(const math::Rgb<Floats>& colour, T* to, int count) {
  float interleaved[kPixelStride * kLanes];
  hn::StoreInterleaved4(colour.red.lanes, colour.green.lanes, colour.blue.lanes,
                        hn::Zero(FloatTag()), FloatTag(), interleaved);
  const int elements = kPixelStride * std::min(count, kLanes);
  for (int first = 0; first < elements; first += kLanes) {
    store(load(interleaved + first), to + first, elements - first);
  }
}

HWY_FLATTEN void render_row(const RenderSamples& op, int image, int row) {
  const Recipe& recipe = op.recipes[image];
  const View& output = op.output;
  const GatherPixels fetch{op.pixels};
  math::Point<Floats> pixel{Floats(hn::Iota(FloatTag(), 0)), Floats(static_cast<float>(row))};
  for (int column = 0; column < output.shape.w; column += kLanes) {
    const math::Rgb<Floats> colour = math::render_pixel(recipe, pixel, fetch);
    if (output.dtype == DType::kBFloat16) {
      store_pixels(colour, output.pixel<BFloat16>(image, row, column), output.shape.w - column);
    } else {
      store_pixels(colour, output.pixel<float>(image, row, column), output.shape.w - column);
    }
    pixel.x += Floats(static_cast<float>(kLanes));
  }
}

}  // namespace
}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold {
namespace cpu {
namespace {

HWY_EXPORT(render_row);

void render_rows(const RenderSamples& op, Cpu on) {
  const int rows = op.output.shape.h;
  parallel_for(on, int64_t{op.output.shape.n} * rows, [&](int64_t task, int /*thread*/) {
    HWY_DYNAMIC_DISPATCH(render_row)(op, task / rows, task % rows);
  });
}

}  // namespace
}  // namespace cpu

void run(const RenderSamples& op, Cpu on) { cpu::render_rows(op, on); }

void run(const TransformLabels& op, Cpu on) {
  cpu::parallel_for(on, op.shape.n, [&](int64_t image, int /*thread*/) {
    const Recipe& recipe = op.recipes[image];
    int count = 0;
    for (const Tile& tile : recipe.tiles) {
      for (int index = 0; index < tile.label_count; ++index) {
        const math::MovedLabel moved = math::move_label(op, recipe, tile, index);
        if (moved.is_kept) op.output.of(image)[count++] = moved.label;
      }
    }
    op.output.counts[image] = count;
  });
}

}  // namespace rankfold
#endif
