// Each transform applies one small matrix to the columns of a patch and then to its rows, for one
// vector of channels at a time. Loads and stores are the limit.
#include "kernels/cpu/winograd.h"

#include "kernels/cpu/winograd_matrices.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {

using winograd::Form;
using winograd::Patches;
using winograd::Planes;

namespace {

/// A square of vectors.
struct Square {
  float* data = nullptr;
  int64_t row_pitch = 0;
  int64_t column_pitch = 0;
};

Square square_in(const Planes& planes, int row, int side) {
  return {planes.data + row * planes.row_pitch, side * planes.plane_pitch, planes.plane_pitch};
}

/// to = M from M^T, for each vector among the `count` floats that start at each element.
template <class Matrix>
HWY_FLATTEN HWY_NOINLINE void transform(const Square from, const Square to, int count) {
  for (int at = 0; at < count; at += kLanes) {
    Floats halfway[Matrix::kTo][Matrix::kFrom];
    Floats before[Matrix::kFrom];
    Floats after[Matrix::kTo];
    const float* source = from.data + at;
    for (int column = 0; column < Matrix::kFrom; ++column, source += from.column_pitch) {
      RANKFOLD_UNROLLED for (int i = 0; i < Matrix::kFrom; ++i) {
        before[i] = load(source + i * from.row_pitch);
      }
      Matrix::apply(before, after);
      RANKFOLD_UNROLLED for (int i = 0; i < Matrix::kTo; ++i) halfway[i][column] = after[i];
    }
    float* target = to.data + at;
    for (int row = 0; row < Matrix::kTo; ++row, target += to.row_pitch) {
      Matrix::apply(halfway[row], after);
      RANKFOLD_UNROLLED for (int i = 0; i < Matrix::kTo; ++i) {
        store(after[i], target + i * to.column_pitch);
      }
    }
  }
}

/// Calls `body` with the matrices of a form.
template <class Body>
void with_matrices(Form form, const Body& body) {
  if (form == Form::kLevel) return body(winograd::Level());
  if (form == Form::kShrinking) return body(winograd::Shrinking());
  body(winograd::Growing());
}

/// Calls `body(pixels, positions)` for each of the patches, which lie `advance` pixels apart.
template <class Body>
void for_each_patch(const Patches& patches, int advance, const Planes& planes, const Body& body) {
  const Tile& tile = patches.tile;
  int index = 0;
  for (int image = 0; image < patches.count.n; ++image) {
    for (int y = 0; y < patches.count.h; ++y) {
      for (int x = 0; x < patches.count.w; ++x) {
        body(Square{tile.at(image, y * advance, x * advance), tile.offset(0, 1, 0), tile.pitch},
             square_in(planes, index++, side_of(patches.form)));
      }
    }
  }
}

}  // namespace

void transform_sources(const Patches& from, const Planes& to) {
  with_matrices(from.form, [&]<class M>(M) {
    for_each_patch(from, M::kSourceAdvance, to, [&](Square pixels, Square positions) {
      transform<typename M::Source>(pixels, positions, from.channels);
    });
  });
}

void transform_targets(const Patches& from, const Planes& to) {
  with_matrices(from.form, [&]<class M>(M) {
    for_each_patch(from, M::Target::kFrom, to, [&](Square pixels, Square positions) {
      transform<typename M::Target>(pixels, positions, from.channels);
    });
  });
}

void restore_targets(const Planes& from, const Patches& to) {
  with_matrices(to.form, [&]<class M>(M) {
    for_each_patch(to, M::Target::kFrom, from, [&](Square pixels, Square positions) {
      transform<typename M::TargetAdjoint>(positions, pixels, to.channels);
    });
  });
}

void transform_weights(Form form, const Planes& taps, int count, const Planes& weights) {
  with_matrices(form, [&]<class M>(M) {
    transform<typename M::Weight>(square_in(taps, 0, 3), square_in(weights, 0, 6), count);
  });
}

void restore_weights(Form form, const Planes& weights, int count, const Planes& taps) {
  with_matrices(form, [&]<class M>(M) {
    transform<typename M::WeightAdjoint>(square_in(weights, 0, 6), square_in(taps, 0, 3), count);
  });
}

}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold::cpu {

HWY_EXPORT(transform_sources);
HWY_EXPORT(transform_targets);
HWY_EXPORT(restore_targets);
HWY_EXPORT(transform_weights);
HWY_EXPORT(restore_weights);

void winograd::transform_sources(const Patches& from, const Planes& to) {
  HWY_DYNAMIC_DISPATCH(transform_sources)(from, to);
}

void winograd::transform_targets(const Patches& from, const Planes& to) {
  HWY_DYNAMIC_DISPATCH(transform_targets)(from, to);
}

void winograd::restore_targets(const Planes& from, const Patches& to) {
  HWY_DYNAMIC_DISPATCH(restore_targets)(from, to);
}

void winograd::transform_weights(Form form, const Planes& taps, int count, const Planes& weights) {
  HWY_DYNAMIC_DISPATCH(transform_weights)(form, taps, count, weights);
}

void winograd::restore_weights(Form form, const Planes& weights, int count, const Planes& taps) {
  HWY_DYNAMIC_DISPATCH(restore_weights)(form, weights, count, taps);
}

}  // namespace rankfold::cpu
#endif
