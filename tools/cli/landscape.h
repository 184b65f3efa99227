// The command `rankfold landscape`.
#pragma once

#include <CLI/CLI.hpp>

namespace rankfold::cli {

void define_landscape(CLI::App& command);

}  // namespace rankfold::cli
