#include "train/class_metrics.h"

#include <gmock/gmock.h>

#include <cmath>

#include "core/random.h"

namespace rankfold::test {
namespace {

using testing::DoubleEq;
using testing::ElementsAre;
using testing::FieldsAre;

/// Rows in which the predicted class has a log-probability of -1 and the others of -2.
std::vector<float> rows_for(const std::vector<int>& predictions, int classes) {
  std::vector<float> rows(predictions.size() * classes, -2);
  for (size_t index = 0; index < predictions.size(); ++index)
    rows[index * classes + predictions[index]] = -1;
  return rows;
}

TEST(ClassMetrics, MatchAWorkedExample) {
  const std::vector<int32_t> labels{0, 0, 0, 1, 1, 6};
  const ClassificationMetrics metrics = score_classes(rows_for({0, 0, 1, 1, 2, 0}, 7), labels);
  EXPECT_DOUBLE_EQ(metrics.accuracy, 0.5);
  EXPECT_DOUBLE_EQ(metrics.top5, 5 / 6.0);
  EXPECT_DOUBLE_EQ(metrics.loss, 1.5);
  EXPECT_THAT(metrics.confusion[0], ElementsAre(2, 1, 0, 0, 0, 0, 0));
  EXPECT_THAT(metrics.classes[1], FieldsAre(2, 0.5, 0.5, 0.75, 0.5));
  // Over classes 0, 1, 2 and 6.
  EXPECT_THAT(metrics.macro,
              FieldsAre(6, DoubleEq(7 / 24.0), DoubleEq(7 / 24.0),
                        DoubleEq((2 / 3.0 + 0.75 + 5 / 6.0 + 1) / 4), DoubleEq(7 / 24.0)));
}

TEST(ClassMetrics, RecallWeightedByPicturesIsTheAccuracy) {
  Random random(1);
  for (int round = 0; round < 20; ++round) {
    const int classes = 1 + random.below(12);
    std::vector<int32_t> labels(1 + random.below(50));
    std::vector<float> rows(labels.size() * classes);
    std::ranges::generate(labels, [&] { return random.below(classes); });
    std::ranges::generate(rows, [&] { return random.chance(0.1F) ? NAN : -random.uniform(); });
    const ClassificationMetrics metrics = score_classes(rows, labels);
    double right = 0;
    for (const ClassScores& one : metrics.classes) right += one.recall * one.pictures;
    EXPECT_NEAR(right / labels.size(), metrics.accuracy, 1e-12);
    EXPECT_GE(metrics.top5, metrics.accuracy);
  }
}

TEST(ClassMetrics, NamesStayTextInTheConfusionMatrix) {
  const std::vector<std::string> names{"=1+1", "a,\"b\""};
  EXPECT_EQ(
      confusion_csv(score_classes(rows_for({1}, 2), std::vector<int32_t>{0}), names),
      "true class / predicted,\"'=1+1\",\"a,\"\"b\"\"\"\n\"'=1+1\",0,1\n\"a,\"\"b\"\"\",0,0\n");
}

}  // namespace
}  // namespace rankfold::test
