// YOLOv8's assignment, loss and non-maximum suppression, on full tables of truths by anchors.
#pragma once

#include <array>
#include <vector>

#include "kernels/labels.h"
#include "kernels/nms.h"
#include "reference/array.h"

namespace rankfold::reference {

struct Level {
  Array boxes;
  Array classes;
  int stride = 0;
};

using Head = std::vector<Level>;
using Truths = std::vector<std::vector<Label>>;

/// What the gradient holds fixed at one anchor.
struct Assigned {
  int truth = -1;
  double weight = 0;
  /// The factor of CIoU's aspect term.
  double alpha = 0;
  /// How many truths claimed the anchor, and whether `truth` was among them.
  int claims = 0;
  bool was_claimed_by_owner = false;
};

/// By picture and anchor.
using Assignment = std::vector<std::vector<Assigned>>;

Assignment assign(const Head& head, const Truths& truths);

/// The box, class and distribution terms, with the default gains.
std::array<double, 3> detection_loss(const Head& head, const Truths& truths,
                                     const Assignment& assignment);

/// Of the batch size times the sum of the terms.
Head detection_loss_gradient(const Head& head, const Truths& truths, const Assignment& assignment);

std::vector<Detection> detect(const Head& head, int image, const NmsOptions& options, int most);

}  // namespace rankfold::reference
