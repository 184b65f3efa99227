// The outputs of an anchor-free detection head, as the loss and the decoder read them.
#pragma once

#include "kernels/operands.h"

namespace rankfold {

/// Each side's distance from the anchor is a distribution over this many cells.
inline constexpr int kDistanceBins = 16;

/// One anchor for each cell. Anchors are numbered by level, finest first, then row, then column.
struct HeadLevel {
  /// Channel `kDistanceBins * side + bin`; sides are left, top, right, bottom.
  View box_logits;
  View class_logits;
  /// Pixels of the picture per cell.
  int stride = 0;
};

using DetectionHead = InlineList<HeadLevel, 4>;

}  // namespace rankfold
