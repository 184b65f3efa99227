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
  size_t truth = 0;
  float iou = 0;
};

Match closest_truth(const Box& box, std::span<const Label> truths) {
  Match best;
  for (size_t truth = 0; truth < truths.size(); ++truth) {
    const auto areas = math::overlap(math::edges_of(box), math::edges_of(truths[truth].box));
    const float iou = areas.intersection / (areas.union_area + 1e-7F);
    if (iou > best.iou) best = {truth, iou};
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

/// Recall and precision after each detection, by falling confidence.
struct RunningScores {
  std::vector<double> recall;
  std::vector<double> precision;
};

double average_precision(RunningScores points) {
  auto& [recall, precision] = points;
  // Recall that was never reached earns nothing.
  recall.insert(recall.end(), {recall.back(), 1});
  precision.insert(precision.end(), {0, 0});
  recall.insert(recall.begin(), 0);
  precision.insert(precision.begin(), 1);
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

RunningScores running_scores(std::span<const DetectionScorer::Outcome> outcomes, int threshold,
                             int instances) {
  RunningScores points{std::vector<double>(outcomes.size()), std::vector<double>(outcomes.size())};
  int hits = 0;
  for (int index = 0; index < std::ssize(outcomes); ++index) {
    hits += outcomes[index].hits >> threshold & 1;
    points.recall[index] = hits / static_cast<double>(instances);
    points.precision[index] = hits / (index + 1.0);
  }
  return points;
}

/// Fills in the average precisions. A class without detections scores 0 throughout.
ClassCurves score_class(std::vector<DetectionScorer::Outcome> outcomes, ClassMetrics& metrics) {
  if (outcomes.empty()) return {};
  std::ranges::stable_sort(outcomes, std::greater{}, &DetectionScorer::Outcome::confidence);
  const RunningScores at_half = running_scores(outcomes, 0, metrics.instances);
  metrics.map50 = average_precision(at_half);
  double total = metrics.map50;
  for (int threshold = 1; threshold < kThresholds; ++threshold) {
    total += average_precision(running_scores(outcomes, threshold, metrics.instances));
  }
  metrics.map50_95 = total / kThresholds;

  std::vector<double> negated(outcomes.size());
  std::ranges::transform(outcomes, negated.begin(),
                         [](auto outcome) { return -outcome.confidence; });
  return {.precision = against_confidence(negated, at_half.precision, 1),
          .recall = against_confidence(negated, at_half.recall, 0)};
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
  for (size_t index = 0; index < by_class.size(); ++index) {
    ClassRecord& record = classes_[by_class[index].class_id];
    ++record.instances;
    if (index == 0 || by_class[index - 1].class_id != by_class[index].class_id) ++record.images;
  }

  std::vector<Detection> by_confidence(detections.begin(), detections.end());
  std::ranges::stable_sort(by_confidence, std::greater{}, &Detection::confidence);
  // The thresholds at which each truth is taken. A detection that comes later has no second choice.
  std::vector<uint16_t> taken(by_class.size());
  for (const auto& [box, class_id, confidence] : by_confidence) {
    const auto rivals = std::ranges::equal_range(by_class, class_id, {}, &Label::class_id);
    const Match match = closest_truth(box, rivals);
    uint16_t hits = 0;
    if (match.iou > 0) {
      uint16_t& own = taken[rivals.begin() - by_class.begin() + match.truth];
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
