// The overlap of two boxes. With w = right - left, h = bottom - top + eps, rho the distance between
// the centres and c the diagonal of the enclosing box:
//
//   CIoU = IoU - rho^2 / c^2 - alpha * v,   v = 4 / pi^2 * (difference of atan(w / h))^2,
//   alpha = v / (v + 1 - IoU), which is a constant to the gradient.
#pragma once

#include <numbers>

#include "kernels/labels.h"
#include "kernels/math/scalar.h"

namespace rankfold::math {

using std::atan;

/// Left, top, right and bottom: side `s` lies on axis `s % 2`.
inline constexpr int kSides = 4;

/// Aligned so that a GPU thread reads it in one load.
template <class T>
struct alignas(T) alignas(16) Edges {
  T at[kSides];

  /// Indexing with a run-time side would move `at` out of a GPU thread's registers.
  RANKFOLD_INLINE T pick(int side) const {
    return side < 2 ? (side == 0 ? at[0] : at[1]) : (side == 2 ? at[2] : at[3]);
  }
};

template <class T = float>
RANKFOLD_INLINE Edges<T> edges_of(const Box& box) {
  return {{T(box.x1), T(box.y1), T(box.x2), T(box.y2)}};
}

RANKFOLD_INLINE Box box_of(const Edges<float>& edges) {
  return {edges.at[0], edges.at[1], edges.at[2], edges.at[3]};
}

/// The direction along its axis in which a side makes its box larger.
RANKFOLD_INLINE float outward(int side) { return side < 2 ? -1.0F : 1.0F; }

/// The length along `axis` that two boxes share.
template <class T>
RANKFOLD_INLINE T shared_length(const Edges<T>& a, const Edges<T>& b, int axis) {
  return maximum(T(0.0F),
                 minimum(a.at[axis + 2], b.at[axis + 2]) - maximum(a.at[axis], b.at[axis]));
}

template <class T>
RANKFOLD_INLINE T area(const Edges<T>& box) {
  return (box.at[2] - box.at[0]) * (box.at[3] - box.at[1]);
}

template <class T>
struct Overlap {
  T intersection;
  T union_area;
};

template <class T>
RANKFOLD_INLINE Overlap<T> overlap(const Edges<T>& a, const Edges<T>& b) {
  const T intersection = shared_length(a, b, 0) * shared_length(a, b, 1);
  return {intersection, area(a) + area(b) - intersection};
}

template <class T>
struct CompleteIou {
  T value;
  /// The derivative by each side of the predicted box moving outward.
  Edges<T> slope;
};

/// A caller that reads only `value` does not pay for the slopes, as this is inlined.
template <class T>
RANKFOLD_INLINE CompleteIou<T> complete_iou(const Edges<T>& predicted, const Edges<T>& truth) {
  const T zero(0.0F);
  const T one(1.0F);
  const T epsilon(1e-7F);
  const T aspect_scale(4 / (std::numbers::pi_v<float> * std::numbers::pi_v<float>));
  const auto& p = predicted.at;
  const auto& g = truth.at;

  const T size[2] = {p[2] - p[0], p[3] - p[1] + epsilon};
  const T true_size[2] = {g[2] - g[0], g[3] - g[1] + epsilon};
  const T shared[2] = {shared_length(predicted, truth, 0), shared_length(predicted, truth, 1)};
  const T intersection = shared[0] * shared[1];
  const T per_union =
      one / (size[0] * size[1] + true_size[0] * true_size[1] - intersection + epsilon);
  const T iou = intersection * per_union;

  const T hull[2] = {maximum(p[2], g[2]) - minimum(p[0], g[0]),
                     maximum(p[3], g[3]) - minimum(p[1], g[1])};
  const T offset[2] = {T(0.5F) * ((p[0] - g[0]) + (p[2] - g[2])),
                       T(0.5F) * ((p[1] - g[1]) + (p[3] - g[3]))};
  const T per_diagonal = one / (hull[0] * hull[0] + hull[1] * hull[1] + epsilon);
  const T separation = (offset[0] * offset[0] + offset[1] * offset[1]) * per_diagonal;

  const T turn = atan(true_size[0] / true_size[1]) - atan(size[0] / size[1]);
  const T aspect = aspect_scale * turn * turn;
  // Rounding can lift the IoU of equal boxes above 1, which would cancel epsilon.
  const T alpha = aspect / (aspect + maximum(zero, one - iou) + epsilon);

  CompleteIou<T> result;
  result.value = iou - separation - alpha * aspect;
  const T turn_slope =
      T(2.0F) * alpha * aspect_scale * turn / (size[0] * size[0] + size[1] * size[1]);
  for (int side = 0; side < kSides; ++side) {
    const int axis = side % 2;
    const int across = 1 - axis;
    const T sign(outward(side));
    // A side inside the truth's moves the intersection; one outside moves the enclosing box.
    const auto is_inside = sign * (g[side] - p[side]) > zero;
    const T intersection_slope =
        select(is_inside, select(shared[axis] > zero, shared[across], zero), zero);
    const T hull_slope = select(is_inside, zero, hull[axis]);
    result.slope.at[side] =
        (intersection_slope * (one + iou) - iou * size[across]) * per_union -
        (sign * offset[axis] - T(2.0F) * separation * hull_slope) * per_diagonal +
        turn_slope * (axis == 0 ? size[1] : -size[0]);
  }
  return result;
}

}  // namespace rankfold::math
