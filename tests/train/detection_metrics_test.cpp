#include "train/detection_metrics.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "core/random.h"

namespace rankfold {
namespace {

/// Squares of 100 pixels that do not touch each other.
Box square(int place) {
  const float left = 200.0F * static_cast<float>(place);
  return {left, 0, left + 100, 100};
}

/// A part of the first square, whose IoU with it is `percent` / 100.
Box part_of_square(float percent) { return {0, 0, percent, 100}; }

DetectionMetrics score(const std::vector<Detection>& detections, const std::vector<Label>& truths) {
  DetectionScorer scorer(4);
  scorer.add(detections, truths);
  return scorer.result();
}

/// `outcomes` has an 'h' for each hit and an 'm' for each miss, by falling confidence.
DetectionMetrics score(int truth_count, std::string_view outcomes) {
  std::vector<Label> truths(truth_count);
  for (int place = 0; place < truth_count; ++place) truths[place].box = square(place);
  std::vector<Detection> detections;
  int hits = 0;
  for (const char outcome : outcomes) {
    const float confidence = 0.9F - 0.2F * static_cast<float>(detections.size());
    detections.push_back({square(outcome == 'h' ? hits++ : -1), 0, confidence});
  }
  return score(detections, truths);
}

TEST(DetectionMetrics, AveragePrecisionEarnsNothingForRecallNeverReached) {
  EXPECT_NEAR(score(1, "h").map50, 0.995, 1e-6);
  EXPECT_NEAR(score(2, "h").map50, 0.495, 1e-6);
  EXPECT_NEAR(score(10, "h").map50, 0.095, 1e-6);
  EXPECT_NEAR(score(4, "hmhm").map50, 0.411667, 1e-6);
  EXPECT_NEAR(score(4, "hmhm").map50_95, 0.411667, 1e-6);
  EXPECT_EQ(score(3, "mm").map50, 0);
}

TEST(DetectionMetrics, PrecisionAndRecallAreTakenAtTheBestSmoothedF1) {
  // Between the confidences 0.7 and 0.5 precision falls from 1 to 2/3, and above 0.7 recall falls
  // from 1 to 1/2 more steeply, so the smoothed peak lies a little below 0.7.
  const DetectionMetrics metrics = score(2, "hhmm");
  EXPECT_EQ(metrics.recall, 1);
  EXPECT_GT(metrics.precision, 1 - 0.05 / 0.2 / 3);
  EXPECT_LT(metrics.precision, 1);
}

TEST(DetectionMetrics, EachThresholdThatTheIouReachesCounts) {
  const std::vector<Label> truths{{square(0)}};
  EXPECT_EQ(score({{part_of_square(49), 0, 0.9F}}, truths).map50, 0);
  EXPECT_NEAR(score({{part_of_square(50), 0, 0.9F}}, truths).map50_95, 0.1 * 0.995, 1e-9);
  EXPECT_NEAR(score({{part_of_square(77), 0, 0.9F}}, truths).map50_95, 0.6 * 0.995, 1e-9);
}

TEST(DetectionMetrics, TheMostConfidentDetectionTakesATruthAtTheThresholdsThatItReaches) {
  const DetectionMetrics metrics =
      score({{square(0), 0, 0.5F}, {part_of_square(62), 0, 0.9F}}, {{square(0)}});
  EXPECT_NEAR(metrics.map50, 0.995, 1e-9);
  EXPECT_NEAR(metrics.map50_95, 0.3 * 0.995 + 0.7 * 0.4975, 1e-9);
}

TEST(DetectionMetrics, ADetectionHasNoSecondChoice) {
  const DetectionMetrics metrics = score({{square(0), 0, 0.9F}, {part_of_square(98), 0, 0.8F}},
                                         {{square(0)}, {part_of_square(80)}});
  EXPECT_NEAR(metrics.map50, 0.495, 1e-9);
}

TEST(DetectionMetrics, MeansAreOverTheClassesThatHaveTruths) {
  DetectionScorer scorer(4);
  scorer.add(std::vector<Detection>{{square(0), 3, 0.9F}, {square(1), 0, 0.9F}},
             std::vector<Label>{{square(1), 1}, {square(0), 3}, {square(2), 1}});
  scorer.add({}, std::vector<Label>{{square(0), 1}});
  scorer.add({}, {});
  const DetectionMetrics metrics = scorer.result();
  EXPECT_EQ(metrics.images, 3);
  EXPECT_EQ(metrics.instances, 4);
  ASSERT_EQ(metrics.classes.size(), 2);
  EXPECT_EQ(metrics.classes[0].class_id, 1);
  EXPECT_EQ(metrics.classes[0].images, 2);
  EXPECT_EQ(metrics.classes[0].instances, 3);
  EXPECT_EQ(metrics.classes[1].class_id, 3);
  EXPECT_NEAR(metrics.map50, 0.995 / 2, 1e-9);
  EXPECT_EQ(metrics.precision, 0.5);
  EXPECT_EQ(metrics.recall, 0.5);
}

TEST(DetectionMetrics, NothingToFindScoresZero) {
  const DetectionMetrics metrics = score({{square(0), 0, 0.9F}}, {});
  EXPECT_TRUE(metrics.classes.empty());
  EXPECT_EQ(metrics.map50 + metrics.map50_95 + metrics.precision + metrics.recall, 0);
}

TEST(DetectionMetrics, ANanBoxIsAMiss) {
  EXPECT_EQ(score({{{NAN, 0, 100, 100}, 0, 0.9F}}, {{square(0)}}).map50, 0);
}

TEST(DetectionMetrics, RejectsUnknownClassesAndNanConfidences) {
  EXPECT_THROW(score({{square(0), 4, 0.9F}}, {}), std::invalid_argument);
  EXPECT_THROW(score({}, {{square(0), -1}}), std::invalid_argument);
  EXPECT_THROW(score({{square(0), 0, NAN}}, {}), std::invalid_argument);
}

TEST(DetectionMetrics, TheOrderOfTheListsDoesNotMatter) {
  for (int seed = 0; seed < 20; ++seed) {
    Random random(seed);
    std::vector<Label> truths;
    std::vector<Detection> detections;
    for (int place = 0; place < 20; ++place) {
      truths.push_back({square(place), random.below(4)});
      for (int tries = random.below(4); tries > 0; --tries) {
        detections.push_back({square(place), truths.back().class_id, random.uniform()});
        detections.back().box.y2 = random.uniform(30, 100);
      }
    }
    const DetectionMetrics before = score(detections, truths);
    std::ranges::reverse(truths);
    std::ranges::reverse(detections);
    const DetectionMetrics after = score(detections, truths);
    EXPECT_GT(before.map50, before.map50_95);
    EXPECT_EQ(after.map50_95, before.map50_95);
    EXPECT_EQ(after.precision, before.precision);
    EXPECT_EQ(after.recall, before.recall);
  }
}

}  // namespace
}  // namespace rankfold
