#include "train/detection_metrics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "kernels/math/box.h"

namespace rankfold {
namespace {

/// IoU thresholds 0.5, 0.55, ..., 0.95.
constexpr int kThresholds = 10;
constexpr int kRecallSamples = 101;
constexpr int kConfidenceSamples = 1000;

/// A value at each of the evenly spaced confidences from 0 to 1.
using Curve = std::array<double, kConfidenceSamples>;

uint16_t thresholds_met(float iou) {
  unsigned met = 0;
  for (int threshold = 0; threshold < kThresholds; ++threshold) {
    met |= static_cast<unsigned>(iou >= static_cast<float>(0.5 + 0.05 * threshold)) << threshold;
  }
  return met;
}

struct Match {
  const Label* truth = nullptr;
  float iou = 0;
};

Match closest_truth(const Box& box, std::span<const Label> truths) {
  Match best;
  for (const Label& truth : truths) {
    const auto areas = math::overlap(math::edges_of(box), math::edges_of(truth.box));
    if (areas.intersection == 0) continue;
    const float iou = areas.intersection / (areas.union_area + 1e-7F);
    if (iou > best.iou) best = {&truth, iou};
  }
  return best;
}

/// Samples the polyline through (xs, ys), where xs never falls and starts at or before `x`. Where
/// an x repeats, the last such point holds; so does the very last point beyond it.
double interpolate(std::span<const double> xs, std::span<const double> ys, double x) {
  const size_t after = std::ranges::upper_bound(xs, x) - xs.begin();
  if (after == xs.size()) return ys.back();
  return std::lerp(ys[after - 1], ys[after], (x - xs[after - 1]) / (xs[after] - xs[after - 1]));
}

using Outcome = DetectionScorer::Outcome;

/// `outcomes` go by falling confidence.
double average_precision(std::span<const Outcome> outcomes, int threshold, int instances) {
  std::vector<double> recall{0};
  std::vector<double> precision{1};
  int hits = 0;
  const auto add_point = [&](int64_t detections) {
    recall.push_back(hits / static_cast<double>(instances));
    precision.push_back(hits / static_cast<double>(detections));
  };
  // Misses only lead straight down, so the points just before and after each hit give the line.
  for (int64_t index = 0; index < std::ssize(outcomes); ++index) {
    if ((outcomes[index].hits >> threshold & 1) == 0) continue;
    if (index > 0) add_point(index);
    ++hits;
    add_point(index + 1);
  }
  // Recall that was never reached earns nothing.
  recall.insert(recall.end(), {recall.back(), 1});
  precision.insert(precision.end(), {0, 0});
  std::partial_sum(precision.rbegin(), precision.rend(), precision.rbegin(), std::ranges::max);

  constexpr double kStep = 1.0 / (kRecallSamples - 1);
  double area = 0;
  for (int sample = 0; sample < kRecallSamples; ++sample) {
    const bool is_end = sample == 0 || sample == kRecallSamples - 1;
    area += (is_end ? kStep / 2 : kStep) * interpolate(recall, precision, sample * kStep);
  }
  return area;
}

/// Confidences are negated so that they rise.
Curve against_confidence(std::span<const double> negated_confidences,
                         std::span<const double> values, double above_the_top) {
  Curve curve{};
  for (int sample = 0; sample < kConfidenceSamples; ++sample) {
    const double x = -sample / (kConfidenceSamples - 1.0);
    curve[sample] = x < negated_confidences.front() ? above_the_top
                                                    : interpolate(negated_confidences, values, x);
  }
  return curve;
}

struct ClassCurves {
  Curve precision{};
  Curve recall{};
};

/// The first sample with the best F1, averaged over the classes and over a tenth of the
/// confidences.
int best_confidence_sample(std::span<const ClassCurves> classes) {
  constexpr int kReach = 50;
  Curve f1{};
  for (const auto& [precision, recall] : classes) {
    for (int sample = 0; sample < kConfidenceSamples; ++sample) {
      f1[sample] +=
          2 * precision[sample] * recall[sample] / (precision[sample] + recall[sample] + 1e-16);
    }
  }
  Curve smoothed{};
  for (int sample = 0; sample < kConfidenceSamples; ++sample) {
    for (int other = sample - kReach; other <= sample + kReach; ++other) {
      smoothed[sample] += f1[std::clamp(other, 0, kConfidenceSamples - 1)];
    }
  }
  return static_cast<int>(std::ranges::max_element(smoothed) - smoothed.begin());
}

/// At the IoU threshold 0.5. `outcomes` go by falling confidence.
ClassCurves curves_of(std::span<const Outcome> outcomes, int instances) {
  std::vector<double> negated_confidences(outcomes.size());
  std::vector<double> precision(outcomes.size());
  std::vector<double> recall(outcomes.size());
  double hits = 0;
  for (size_t index = 0; index < outcomes.size(); ++index) {
    hits += outcomes[index].hits & 1;
    negated_confidences[index] = -outcomes[index].confidence;
    precision[index] = hits / static_cast<double>(index + 1);
    recall[index] = hits / instances;
  }
  return {.precision = against_confidence(negated_confidences, precision, 1),
          .recall = against_confidence(negated_confidences, recall, 0)};
}

/// Fills in the average precisions. A class without detections scores 0 throughout.
ClassCurves score_class(std::vector<Outcome> outcomes, ClassMetrics& metrics) {
  if (outcomes.empty()) return {};
  std::ranges::stable_sort(outcomes, std::greater{}, &Outcome::confidence);
  for (int threshold = 0; threshold < kThresholds; ++threshold) {
    const double area = average_precision(outcomes, threshold, metrics.instances);
    if (threshold == 0) metrics.map50 = area;
    metrics.map50_95 += area / kThresholds;
  }
  return curves_of(outcomes, metrics.instances);
}

}  // namespace

DetectionScorer::DetectionScorer(int classes) : classes_(classes) {}

void DetectionScorer::add(std::span<const Detection> detections, std::span<const Label> truths) {
  const auto check_class = [&](int id) {
    require(id >= 0 && id < std::ssize(classes_), "detection metrics: class {} is not among the {}",
            id, classes_.size());
  };
  for (const Label& truth : truths) check_class(truth.class_id);
  for (const Detection& detection : detections) {
    check_class(detection.class_id);
    require(!std::isnan(detection.confidence), "detection metrics: a confidence is NaN");
  }

  ++images_;
  std::vector<Label> by_class(truths.begin(), truths.end());
  std::ranges::stable_sort(by_class, {}, &Label::class_id);
  std::vector<std::span<const Label>> of_class(classes_.size());
  for (int id = 0; id < std::ssize(classes_); ++id) {
    of_class[id] = std::ranges::equal_range(by_class, id, {}, &Label::class_id);
    classes_[id].instances += static_cast<int>(of_class[id].size());
    classes_[id].images += of_class[id].empty() ? 0 : 1;
  }

  std::vector<Detection> by_confidence(detections.begin(), detections.end());
  std::ranges::stable_sort(by_confidence, std::greater{}, &Detection::confidence);
  // The thresholds at which each truth is taken. A detection that comes later has no second choice.
  std::vector<uint16_t> taken(by_class.size());
  for (const auto& [box, class_id, confidence] : by_confidence) {
    const Match match = closest_truth(box, of_class[class_id]);
    uint16_t hits = 0;
    if (match.truth != nullptr) {
      uint16_t& own = taken[match.truth - by_class.data()];
      hits = thresholds_met(match.iou) & ~own;
      own |= hits;
    }
    classes_[class_id].outcomes.push_back({confidence, hits});
  }
}

DetectionMetrics DetectionScorer::result() const {
  DetectionMetrics metrics{.images = images_};
  std::vector<ClassCurves> curves;
  for (int id = 0; id < std::ssize(classes_); ++id) {
    const auto& [images, instances, outcomes] = classes_[id];
    if (instances == 0) continue;
    metrics.classes.push_back({.class_id = id, .images = images, .instances = instances});
    curves.push_back(score_class(outcomes, metrics.classes.back()));
  }

  const int sample = best_confidence_sample(curves);
  const auto count = static_cast<double>(curves.size());
  for (size_t index = 0; index < curves.size(); ++index) {
    ClassMetrics& own = metrics.classes[index];
    own.precision = curves[index].precision[sample];
    own.recall = curves[index].recall[sample];
    metrics.instances += own.instances;
    metrics.precision += own.precision / count;
    metrics.recall += own.recall / count;
    metrics.map50 += own.map50 / count;
    metrics.map50_95 += own.map50_95 / count;
  }
  return metrics;
}

}  // namespace rankfold
