// A comparison of optimizers as text.
#pragma once

#include <string>
#include <vector>

#include "train/landscape.h"

namespace rankfold::landscape {

/// A row of headings, then each optimizer's name, rate and figures.
std::vector<std::vector<std::string>> summary_cells(const Comparison& comparison);

/// The same in aligned columns, under the problem's caption.
std::string format_table(const Comparison& comparison);

/// A row for each optimizer and step.
std::string paths_as_csv(const Comparison& comparison);

}  // namespace rankfold::landscape
