// The scores of a classifier.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace rankfold {

/// Of one class against all the others. A ratio of nothing is 0.
struct ClassScores {
  int pictures = 0;
  double precision = 0;
  double recall = 0;
  double specificity = 0;
  double f1 = 0;
};

struct ClassificationMetrics {
  double loss = 0;
  double accuracy = 0;
  double top5 = 0;
  /// Plain means over the classes that occur, as a truth or as a prediction.
  ClassScores macro;
  std::vector<ClassScores> classes;
  /// [true class][predicted class]
  std::vector<std::vector<int>> confusion;
};

/// The `most` likeliest classes, best first. Of equals the lower comes first, and a NaN comes last.
std::vector<int> likeliest(std::span<const float> log_probabilities, int most);

/// `log_probabilities` has a row for each label.
ClassificationMetrics score_classes(std::span<const float> log_probabilities,
                                    std::span<const int32_t> labels);

std::string format_table(const ClassificationMetrics& metrics,
                         std::span<const std::string> class_names);

/// A row for each true class. A spreadsheet shows every name as text.
std::string confusion_csv(const ClassificationMetrics& metrics,
                          std::span<const std::string> class_names);

}  // namespace rankfold
