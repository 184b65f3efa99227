// How kernels find their way among the anchors of a detection head.
#pragma once

#include "kernels/detection_head.h"

namespace rankfold {

/// An anchor's place, in cells of its level.
struct AnchorPoint {
  float x = 0;
  float y = 0;
  float stride = 0;

  RANKFOLD_INLINE float along(int axis) const { return axis == 0 ? x : y; }
};

/// An anchor by each of its names.
struct Anchor {
  int image = 0;
  int level = 0;
  /// Counts within the level.
  int cell = 0;
  /// Counts within the picture.
  int index = 0;

  RANKFOLD_INLINE Anchor after(int cells) const {
    return {image, level, cell + cells, index + cells};
  }
};

/// Consecutive anchors of one level of one picture: the unit of work of a task or a block.
struct AnchorRun {
  Anchor first;
  int size = 0;
};

RANKFOLD_INLINE int cell_count(const HeadLevel& level) {
  return level.box_logits.shape.h * level.box_logits.shape.w;
}

RANKFOLD_INLINE int image_count(const DetectionHead& head) {
  return head.items[0].box_logits.shape.n;
}

RANKFOLD_INLINE int class_count(const DetectionHead& head) {
  return head.items[0].class_logits.shape.c;
}

/// The runs of at most `length` anchors that cover one picture.
RANKFOLD_INLINE int run_count(const DetectionHead& head, int length) {
  int runs = 0;
  for (const HeadLevel& level : head) runs += ceil_div(cell_count(level), length);
  return runs;
}

RANKFOLD_INLINE int anchor_count(const DetectionHead& head) { return run_count(head, 1); }

RANKFOLD_INLINE AnchorRun find_run(const DetectionHead& head, int image, int run, int length) {
  Anchor start{.image = image};
  int cells = cell_count(head.items[0]);
  while (run >= ceil_div(cells, length)) {
    run -= ceil_div(cells, length);
    start.index += cells;
    cells = cell_count(head.items[++start.level]);
  }
  const int left = cells - run * length;
  return {start.after(run * length), left < length ? left : length};
}

RANKFOLD_INLINE Anchor find_anchor(const DetectionHead& head, int image, int index) {
  return find_run(head, image, index, 1).first;
}

RANKFOLD_INLINE AnchorPoint point_of(const DetectionHead& head, const Anchor& anchor) {
  const HeadLevel& level = head.items[anchor.level];
  const int row = anchor.cell / level.box_logits.shape.w;
  const int column = anchor.cell - row * level.box_logits.shape.w;
  return {static_cast<float>(column) + 0.5F, static_cast<float>(row) + 0.5F,
          static_cast<float>(level.stride)};
}

/// Where an anchor lies in a view of its level.
RANKFOLD_INLINE int pixel_of(const View& view, const Anchor& anchor) {
  return anchor.image * view.shape.h * view.shape.w + anchor.cell;
}

template <class T>
RANKFOLD_INLINE T* channels_at(const View& view, const Anchor& anchor) {
  return view.pixel<T>(pixel_of(view, anchor));
}

/// All views of a head, and of its gradients, have this type.
RANKFOLD_INLINE DType dtype_of(const DetectionHead& head) { return head.items[0].box_logits.dtype; }

}  // namespace rankfold
