// Random detection heads, and their copies on a device.
#pragma once

#include <cmath>
#include <vector>

#include "core/binder.h"
#include "kernels/detection_head.h"
#include "reference/detection.h"
#include "support/arrays.h"

namespace rankfold::test {

struct HeadShape {
  int images = 1;
  /// Of the pictures, in pixels.
  int height = 64;
  int width = 64;
  int classes = 10;
  std::vector<int> strides = {8, 16, 32};
  /// How fast the box logits fall from bin to bin: 0 gives boxes of 15 cells, and 1 of about one.
  double bin_slope = 0.5;
  float lowest_class_logit = -8;
  float highest_class_logit = 2;
};

/// Every type holds these logits exactly. Class logits come in coarse steps, so that scores are
/// either equal or clearly apart.
inline reference::Head random_head(const HeadShape& shape, Random& random) {
  reference::Head head;
  for (const int stride : shape.strides) {
    const Shape cells{shape.images, shape.height / stride, shape.width / stride};
    Array boxes = random_array(cells.with_channels(4 * kDistanceBins), DType::kFloat32, random);
    for (size_t index = 0; index < boxes.values.size(); ++index) {
      const double logit = boxes.values[index] - shape.bin_slope * (index % kDistanceBins);
      boxes.values[index] = float(BFloat16(static_cast<float>(logit)));
    }
    Array classes = random_array(cells.with_channels(shape.classes), DType::kFloat32, random,
                                 shape.lowest_class_logit, shape.highest_class_logit);
    for (double& logit : classes.values) logit = std::round(logit * 16) / 16;
    head.push_back({boxes, classes, stride});
  }
  return head;
}

struct HeadLayout {
  DType dtype = DType::kFloat32;
  /// Anything but a multiple of 8 is unaligned.
  int first_channel = 0;
};

inline constexpr HeadLayout kHeadLayouts[] = {
    {DType::kFloat32, 0}, {DType::kBFloat16, 0}, {DType::kFloat32, 1}, {DType::kBFloat16, 3}};

class DeviceHead {
 public:
  DeviceHead(const Device& device, const reference::Head& head, HeadLayout layout) {
    for (const auto& [boxes, classes, stride] : head) {
      levels_.push_back({GuardedTensor(device, boxes, layout.dtype, layout.first_channel),
                         GuardedTensor(device, classes, layout.dtype, layout.first_channel),
                         stride});
    }
  }

  DetectionHead bind(Binder& bind) const {
    DetectionHead head;
    for (const auto& [boxes, classes, stride] : levels_) {
      head.push_back({bind.write(boxes.tensor()), bind.write(classes.tensor()), stride});
    }
    return head;
  }

  reference::Head download() const {
    reference::Head head;
    for (const auto& [boxes, classes, stride] : levels_) {
      head.push_back({boxes.download(), classes.download(), stride});
    }
    return head;
  }

 private:
  struct Level {
    GuardedTensor boxes;
    GuardedTensor classes;
    int stride;
  };
  std::vector<Level> levels_;
};

}  // namespace rankfold::test
