#include "train/landscape_tables.h"

#include <fmt/format.h>

#include <cmath>

namespace rankfold::landscape {

std::vector<std::vector<std::string>> summary_cells(const Comparison& comparison) {
  std::vector<std::vector<std::string>> rows{{"optimizer", "lr"}};
  for (const auto& [name, value] : comparison.trials.front().figures) rows[0].push_back(name);
  for (const Trial& trial : comparison.trials) {
    rows.push_back({trial.settings.name, fmt::format("{:g}", trial.settings.lr)});
    const char* missing = trial.diverged ? "diverged" : "-";
    for (const auto& [name, value] : trial.figures) {
      rows.back().push_back(std::isnan(value) ? missing : fmt::format("{:.5g}", value));
    }
  }
  return rows;
}

std::string format_table(const Comparison& comparison) {
  std::string table = fmt::format("{}\n", comparison.problem->caption);
  for (const std::vector<std::string>& row : summary_cells(comparison)) {
    table += fmt::format("{:12}{:>14}\n", row[0], fmt::join(row.begin() + 1, row.end(), ""));
  }
  return table;
}

std::string paths_as_csv(const Comparison& comparison) {
  std::string csv =
      fmt::format("optimizer,lr,step,x,y,{}\n", comparison.problem->surface ? "f" : "regret");
  for (const Trial& trial : comparison.trials) {
    for (size_t step = 0; step < trial.path.size(); ++step) {
      csv += fmt::format("{},{},{},{:.9g},{:.9g},{:.9g}\n", trial.settings.name, trial.settings.lr,
                         step, trial.path[step].x, trial.path[step].y, trial.values[step]);
    }
  }
  return csv;
}

}  // namespace rankfold::landscape
