#include "train/run_folder.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <ranges>

#include "core/error.h"
#include "io/files.h"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

/// False if the folder was there already.
bool create(const fs::path& folder) {
  std::error_code error;
  const bool is_new = fs::create_directories(folder, error);
  require_input(!error, "{}: cannot be created: {}", folder.string(), error.message());
  return is_new;
}

std::string to_yaml(const Settings& settings) {
  YAML::Emitter yaml;
  yaml << YAML::BeginMap;
  for (const Settings::Entry& setting : settings.entries()) {
    yaml << YAML::Key << setting.name << YAML::Value;
    if (setting.is_text) yaml << YAML::DoubleQuoted;
    yaml << setting.value;
  }
  yaml << YAML::EndMap << YAML::Newline;
  return yaml.c_str();
}

}  // namespace

void check_output_folder(const fs::path& requested) {
  std::error_code error;
  const bool is_free = !fs::exists(requested, error) ||
                       (fs::is_directory(requested, error) && fs::is_empty(requested, error));
  require_input(is_free, "{}: already exists and is not an empty folder; choose another --out",
                requested.string());
}

fs::path create_output_folder(const fs::path& requested, const fs::path& usual) {
  if (!requested.empty()) {
    check_output_folder(requested);
    create(requested);
    return requested;
  }
  fs::path folder = usual;
  for (int number = 2; fs::exists(folder) || !create(folder); ++number) {
    folder = fs::path(usual).concat(std::to_string(number));
  }
  return folder;
}

RunFolder::RunFolder(const fs::path& requested, const fs::path& usual, const Settings& settings)
    : path_(create_output_folder(requested, usual)) {
  // Of two runs that found the same empty folder, only one can create this.
  require_input(create(last_checkpoint().parent_path()), "{}: another run has just taken it",
                path_.string());
  write_file_atomically(path_ / "args.yaml", to_yaml(settings));
}

void RunFolder::add_results(const Columns& row) {
  if (results_.empty()) results_ = fmt::format("{}\n", fmt::join(std::views::keys(row), ","));
  results_ += fmt::format("{:.6g}\n", fmt::join(std::views::values(row), ","));
  write_file_atomically(path_ / "results.csv", results_);
}

}  // namespace rankfold
