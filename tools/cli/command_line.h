// What the tools' command lines have in common.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "train/training_job.h"

namespace rankfold::cli {

inline constexpr const char* kRecipeGroup = "Optimizer and schedule";

/// Limits that keep sizes within an int, well above what is of use.
CLI::Validator count_up_to(int most, int least = 1);
CLI::Validator fraction();

void add_hardware_options(CLI::App& command, HardwareRequest& request);
void add_decomposition_options(CLI::App& command, DecompositionRequest& request);
/// All of `job`. The text describes `--data` and `--model`.
void add_training_options(CLI::App& command, TrainingJob& job, const char* data,
                          const std::string& models);
void add_json_flag(CLI::App& command, bool& json);
void add_max_det_option(CLI::App& command, int& most_detections);

/// Has `define` add options and callbacks to an application, runs it, and returns the exit status:
/// 0 for success, 2 for bad usage or input, 1 for any other failure.
int run(const char* description, int argc, char** argv,
        const std::function<void(CLI::App&)>& define) noexcept;

}  // namespace rankfold::cli
