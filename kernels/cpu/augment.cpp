// output = to_unit(shifted colour of sample_canvas). A task owns one row of the output, and a
// vector some neighbouring pixels of it. The four gathers of each vector limit the speed.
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
// A pixel is one long chain of dependent instructions. Taking this many vectors through each step
// before the next lets the processor overlap them, and they still stay in L1.
constexpr int kSpanVectors = 32;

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

/// Up to `kSpanVectors` vectors from `column` on.
template <class T>
void render_span(const RenderSamples& op, int image, int row, int column) {
  const Recipe& recipe = op.recipes[image];
  const int pixels = std::min(kSpanVectors * kLanes, op.output.shape.w - column);
  const int vectors = ceil_div(pixels, kLanes);
  math::Rgb<Floats> colours[kSpanVectors];
  math::Point<Floats> pixel{Floats(hn::Iota(FloatTag(), column)), Floats(static_cast<float>(row))};
  for (int index = 0; index < vectors; ++index) {
    colours[index] = math::sample_canvas(recipe, pixel, GatherPixels{op.pixels});
    pixel.x += Floats(static_cast<float>(kLanes));
  }
  if (recipe.colour.changes_anything()) {
    math::Hsv<Floats> hsv[kSpanVectors];
    for (int index = 0; index < vectors; ++index) {
      hsv[index] = math::shifted(math::to_hsv(colours[index]), recipe.colour);
    }
    for (int index = 0; index < vectors; ++index) colours[index] = math::to_rgb(hsv[index]);
  }
  T* to = op.output.pixel<T>(image, row, column);
  for (int first = 0; first < pixels; first += kLanes) {
    store_pixels(math::to_unit(colours[first / kLanes]), to + first * kPixelStride, pixels - first);
  }
}

HWY_FLATTEN void render_row(const RenderSamples& op, int image, int row) {
  for (int column = 0; column < op.output.shape.w; column += kSpanVectors * kLanes) {
    if (op.output.dtype == DType::kBFloat16) {
      render_span<BFloat16>(op, image, row, column);
    } else {
      render_span<float>(op, image, row, column);
    }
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
