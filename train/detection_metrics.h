// Precision, recall and mean average precision, by the protocol of Ultralytics' validator.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/labels.h"

namespace rankfold {

struct ClassMetrics {
  int class_id = 0;
  /// Pictures that hold a truth of this class.
  int images = 0;
  int instances = 0;
  double precision = 0;
  double recall = 0;
  double map50 = 0;
  double map50_95 = 0;
};

/// The four scores are plain means over `classes`, and 0 if there is none.
struct DetectionMetrics {
  /// All pictures, those without truths too.
  int images = 0;
  int instances = 0;
  /// At IoU 0.5, and at the one confidence that gives the best mean F1.
  double precision = 0;
  double recall = 0;
  double map50 = 0;
  double map50_95 = 0;
  /// The classes that have truths, by rising id.
  std::vector<ClassMetrics> classes;
};

class DetectionScorer {
 public:
  struct Outcome {
    float confidence = 0;
    /// Bit `i` is set if the detection is a true positive at the IoU threshold 0.5 + 0.05 i.
    uint16_t hits = 0;
  };

  explicit DetectionScorer(int classes);

  /// Scores one picture. Both lists are in the same pixels, in any order.
  void add(std::span<const Detection> detections, std::span<const Label> truths);

  DetectionMetrics result() const;

 private:
  struct ClassRecord {
    int images = 0;
    int instances = 0;
    std::vector<Outcome> outcomes;
  };

  int images_ = 0;
  std::vector<ClassRecord> classes_;
};

}  // namespace rankfold
