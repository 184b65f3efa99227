#include "train/class_metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numeric>
#include <sstream>

namespace rankfold {
namespace {

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

void add_class_scores(ClassificationMetrics& metrics, int pictures) {
  const auto& confusion = metrics.confusion;
  ClassScores sums;
  int occurring = 0;
  for (size_t id = 0; id < confusion.size(); ++id) {
    const int right = confusion[id][id];
    const int truths = std::reduce(confusion[id].begin(), confusion[id].end());
    int predictions = 0;
    for (const std::vector<int>& row : confusion) predictions += row[id];
    const int others = pictures - truths;
    const ClassScores& own = metrics.classes.emplace_back(
        ClassScores{.pictures = truths,
                    .precision = ratio(right, predictions),
                    .recall = ratio(right, truths),
                    .specificity = ratio(others - (predictions - right), others),
                    .f1 = ratio(2 * right, truths + predictions)});
    if (truths + predictions == 0) continue;
    ++occurring;
    sums = {pictures, sums.precision + own.precision, sums.recall + own.recall,
            sums.specificity + own.specificity, sums.f1 + own.f1};
  }
  metrics.macro = {pictures, sums.precision / occurring, sums.recall / occurring,
                   sums.specificity / occurring, sums.f1 / occurring};
}

std::string csv_text(const std::string& text) {
  // A spreadsheet would evaluate a cell that starts with one of these, even in quotes.
  const bool looks_active = text.find_first_of("=+-@\t\r") == 0;
  std::ostringstream cell;
  cell << std::quoted(looks_active ? "'" + text : text, '"', '"');
  return cell.str();
}

}  // namespace

std::vector<int> likeliest(std::span<const float> log_probabilities, int most) {
  std::vector<int> ids(log_probabilities.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto end = ids.begin() + std::min<ptrdiff_t>(most, std::ssize(ids));
  std::ranges::partial_sort(ids, end, {}, [&](int id) {
    return std::pair{std::isnan(log_probabilities[id]) ? INFINITY : -log_probabilities[id], id};
  });
  return {ids.begin(), end};
}

ClassificationMetrics score_classes(std::span<const float> log_probabilities,
                                    std::span<const int32_t> labels) {
  const size_t classes = log_probabilities.size() / labels.size();
  ClassificationMetrics metrics{.confusion = {classes, std::vector<int>(classes)}};
  for (size_t index = 0; index < labels.size(); ++index) {
    const auto row = log_probabilities.subspan(index * classes, classes);
    const int label = labels[index];
    const std::vector<int> best = likeliest(row, 5);
    metrics.loss -= row[label];
    metrics.accuracy += best.front() == label;
    metrics.top5 += static_cast<double>(std::ranges::count(best, label));
    ++metrics.confusion[label][best.front()];
  }
  const auto pictures = static_cast<int>(labels.size());
  for (double* sum : {&metrics.loss, &metrics.accuracy, &metrics.top5}) *sum /= pictures;
  add_class_scores(metrics, pictures);
  return metrics;
}

std::string format_table(const ClassificationMetrics& metrics,
                         std::span<const std::string> class_names) {
  size_t width = 5;
  for (const std::string& name : class_names) width = std::max(width, name.size());
  // Beyond this the matrix would not fit a terminal.
  const bool shows_confusion = class_names.size() <= 20;
  std::string table =
      fmt::format("{:<{}} {:>7} {:>6} {:>6} {:>11} {:>6}{}\n", "Class", width, "Images", "P", "R",
                  "Specificity", "F1", shows_confusion ? "   Taken for each class" : "");
  const auto add_row = [&](std::string_view name, const ClassScores& of,
                           std::span<const int> counts) {
    table += fmt::format("{:<{}} {:7} {:6.3f} {:6.3f} {:11.3f} {:6.3f}{}{:5}\n", name, width,
                         of.pictures, of.precision, of.recall, of.specificity, of.f1,
                         counts.empty() ? "" : " ", fmt::join(counts, " "));
  };
  add_row("all", metrics.macro, {});
  for (size_t id = 0; id < class_names.size(); ++id) {
    add_row(class_names[id], metrics.classes[id],
            shows_confusion ? std::span(metrics.confusion[id]) : std::span<const int>());
  }
  return table + fmt::format("Accuracy {:.4f}, top-5 {:.4f}, loss {:.4f}\n", metrics.accuracy,
                             metrics.top5, metrics.loss);
}

std::string confusion_csv(const ClassificationMetrics& metrics,
                          std::span<const std::string> class_names) {
  std::string header = "true class / predicted";
  std::string rows;
  for (size_t id = 0; id < class_names.size(); ++id) {
    header += "," + csv_text(class_names[id]);
    rows +=
        fmt::format("{},{}\n", csv_text(class_names[id]), fmt::join(metrics.confusion[id], ","));
  }
  return header + "\n" + rows;
}

}  // namespace rankfold
