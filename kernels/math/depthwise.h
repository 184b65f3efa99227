// Depthwise convolution for the `Lanes` of either back end.
//
// The unit of work is a *run*: a few pixels in a line, whose sums stay in registers while the taps
// go by, so that a tap's weight and bounds are fetched once for all of them. The input's gradient
// is the same loop with the window mirrored. At stride 2 its runs take every other pixel, so all
// pixels of a run meet the same taps, and none is multiplied by a zero that the stride inserted.
#pragma once

#include "kernels/math/unrolled.h"
#include "kernels/math/window.h"

namespace rankfold::math {

/// A direction within a tensor.
struct Side {
  int size = 0;
  /// In pixels.
  int step = 0;
  /// The distance between two positions of a run.
  int spacing = 1;
};

/// How one direction of the tensor that the runs cover relates to that of the source.
struct RunAxis {
  Side own;
  Side source;
  int kernel = 1;
  int tap_step = 1;
  int padding = 0;
  /// -1 for a mirrored window.
  int sign = 1;

  /// From this one on, every `own.spacing`th tap meets a pixel of the source.
  RANKFOLD_INLINE int first_tap(int position) const {
    return (position + padding) & (own.spacing - 1);
  }

  RANKFOLD_INLINE int source_of(int position, int tap) const {
    return (position * source.spacing + sign * (tap - padding)) >> (own.spacing - 1);
  }
};

struct Run {
  int image = 0;
  /// The position of the first pixel.
  int along = 0;
  int across = 0;
};

/// Evenly spaced pixels, of which those at `places` exist.
struct Strip {
  int first = 0;
  int step = 0;
  Interval places;

  RANKFOLD_INLINE int operator[](int place) const { return first + place * step; }
  RANKFOLD_INLINE bool has(int place) const { return places.begin <= place && place < places.end; }
  RANKFOLD_INLINE bool has_first(int count) const {
    return places.begin <= 0 && count <= places.end;
  }
};

enum class RunDirection : uint8_t { kAlongRows, kDownColumns };

/// Covers a tensor with runs of `kLength` pixels.
template <int kLength, RunDirection kDirection>
struct Runs {
  static constexpr int kPixels = kLength;
  static constexpr bool kIsVertical = kDirection == RunDirection::kDownColumns;

  RunAxis along;
  RunAxis across;
  /// Has one pixel for each run.
  Shape shape;
  int taps = 0;

  static Runs over_output(const ConvGeometry& geometry, Shape input, Shape output) {
    return Runs(geometry, output, input, 1);
  }
  static Runs over_input(const ConvGeometry& geometry, Shape input, Shape output) {
    return Runs(geometry, input, output, -1);
  }

  RANKFOLD_INLINE Run operator[](int index) const {
    const Pixel pixel = pixel_at(shape, index);
    const int rank = kIsVertical ? pixel.row : pixel.column;
    const int parity = rank & (along.own.spacing - 1);
    return {pixel.image, (rank - parity) * kLength + parity,
            kIsVertical ? pixel.column : pixel.row};
  }

  RANKFOLD_INLINE Strip own_pixels(Run run) const { return strip(run, along.own, across.own); }

  RANKFOLD_INLINE Strip source_pixels(Run run, int tap_along, int tap_across) const {
    return strip({run.image, along.source_of(run.along, tap_along),
                  across.source_of(run.across, tap_across)},
                 along.source, across.source);
  }

  RANKFOLD_INLINE int tap(int tap_along, int tap_across) const {
    return tap_along * along.tap_step + tap_across * across.tap_step;
  }

 private:
  Runs(const ConvGeometry& geometry, Shape own, Shape source, int sign)
      : shape(own), taps(geometry.taps()) {
    const auto axis = [&](WindowAxis window, Side own_side, Side source_side, int tap_step) {
      (sign > 0 ? source_side : own_side).spacing = window.stride;
      return RunAxis{own_side, source_side, window.kernel, tap_step, window.padding, sign};
    };
    const RunAxis down =
        axis(vertical(geometry), {own.h, own.w}, {source.h, source.w}, geometry.kernel.w);
    const RunAxis right = axis(horizontal(geometry), {own.w, 1}, {source.w, 1}, 1);
    along = kIsVertical ? down : right;
    across = kIsVertical ? right : down;
    (kIsVertical ? shape.h : shape.w) =
        ceil_div(along.own.size, kLength * along.own.spacing) * along.own.spacing;
  }

  RANKFOLD_INLINE static Strip strip(Run run, Side side, Side other) {
    const int shift = side.spacing - 1;
    const bool is_inside = run.across >= 0 && run.across < other.size;
    return {.first = run.image * side.size * other.size + run.along * side.step +
                     run.across * other.step,
            .step = side.spacing * side.step,
            .places = {-(run.along >> shift), is_inside ? -((run.along - side.size) >> shift) : 0}};
  }
};

/// The values of a strip's pixels, and 0 where there is none. `kIsWhole` promises that all exist,
/// which leaves no branch between their loads.
template <bool kIsWhole, class Lanes>
RANKFOLD_INLINE typename Lanes::Values value_at(Lanes lanes, const View& view, Strip strip,
                                                int place) {
  if (kIsWhole || strip.has(place)) return lanes.read(view, strip[place]);
  return typename Lanes::Values(0.0F);
}

template <bool kIsWhole, class Lanes, class T, int kLength>
RANKFOLD_INLINE void add_scaled(T (&sums)[kLength], T weight, Lanes lanes, const View& view,
                                Strip strip) {
  RANKFOLD_UNROLLED for (int place = 0; place < kLength; ++place) {
    sums[place] = mul_add(weight, value_at<kIsWhole>(lanes, view, strip, place), sums[place]);
  }
}

template <bool kIsWhole, class Lanes, class T, int kLength>
RANKFOLD_INLINE T add_products(T sum, const T (&factors)[kLength], Lanes lanes, const View& view,
                               Strip strip) {
  RANKFOLD_UNROLLED for (int place = 0; place < kLength; ++place) {
    sum = mul_add(factors[place], value_at<kIsWhole>(lanes, view, strip, place), sum);
  }
  return sum;
}

/// Writes one run of `output`, from `source` and `weights(tap)`.
template <class Runs, class Lanes, class Weights, class T = typename Lanes::Values>
RANKFOLD_INLINE void convolve_run(const Runs& runs, Run run, Lanes lanes, const Weights& weights,
                                  const View& source, const View& output) {
  T sums[Runs::kPixels];
  RANKFOLD_UNROLLED for (T& sum : sums) sum = T(0.0F);

  for (int across = runs.across.first_tap(run.across); across < runs.across.kernel;
       across += runs.across.own.spacing) {
    for (int along = runs.along.first_tap(run.along); along < runs.along.kernel;
         along += runs.along.own.spacing) {
      const Strip strip = runs.source_pixels(run, along, across);
      const T weight = weights(runs.tap(along, across));
      if (strip.has_first(Runs::kPixels)) {
        add_scaled<true>(sums, weight, lanes, source, strip);
      } else {
        add_scaled<false>(sums, weight, lanes, source, strip);
      }
    }
  }
  const Strip own = runs.own_pixels(run);
  RANKFOLD_UNROLLED for (int place = 0; place < Runs::kPixels; ++place) {
    if (own.has(place)) lanes.write(sums[place], output, own[place]);
  }
}

/// One run of the output's gradient, ready to meet the input under each tap.
template <class Runs, class Lanes, class T = typename Lanes::Values>
class GradientRun {
 public:
  RANKFOLD_INLINE GradientRun(const Runs& runs, Run run, Lanes lanes, const View& gradient)
      : run_(run), lanes_(lanes) {
    const Strip own = runs.own_pixels(run);
    RANKFOLD_UNROLLED for (int place = 0; place < Runs::kPixels; ++place) {
      values_[place] = value_at<false>(lanes, gradient, own, place);
    }
  }

  /// Adds this run's share of one tap's weight gradient to `sum`.
  RANKFOLD_INLINE void add_to(T& sum, const Runs& runs, const View& input, int tap_along,
                              int tap_across) const {
    const Strip strip = runs.source_pixels(run_, tap_along, tap_across);
    sum = strip.has_first(Runs::kPixels) ? add_products<true>(sum, values_, lanes_, input, strip)
                                         : add_products<false>(sum, values_, lanes_, input, strip);
  }

 private:
  Run run_;
  Lanes lanes_;
  T values_[Runs::kPixels];
};

}  // namespace rankfold::math
