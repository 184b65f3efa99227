// The folder in which a run leaves its results. A run never writes into one that holds anything.
#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace rankfold {

/// Throws `InputError` unless `requested` is empty, does not exist, or is an empty folder. For
/// refusing before any slow work.
void check_output_folder(const std::filesystem::path& requested);

/// Creates `requested`, or if that is empty the first of `usual`, `usual`2, `usual`3, ... that does
/// not exist.
std::filesystem::path create_output_folder(const std::filesystem::path& requested,
                                           const std::filesystem::path& usual);

/// The values in force, for args.yaml.
class Settings {
 public:
  struct Entry {
    std::string name;
    std::string value;
    bool is_text = false;
  };

  void add_text(std::string name, std::string text) {
    entries_.push_back({std::move(name), std::move(text), true});
  }
  /// A number or a boolean.
  void add(std::string name, const auto& value) {
    entries_.push_back({std::move(name), fmt::format("{}", value)});
  }

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
};

using Columns = std::vector<std::pair<std::string, double>>;

class RunFolder {
 public:
  /// As `create_output_folder`; also writes args.yaml.
  RunFolder(const std::filesystem::path& requested, const std::filesystem::path& usual,
            const Settings& settings);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path last_checkpoint() const { return path_ / "weights/last.safetensors"; }
  std::filesystem::path best_checkpoint() const { return path_ / "weights/best.safetensors"; }

  /// Adds a row to results.csv. The first row's names become the header.
  void add_results(const Columns& row);

 private:
  std::filesystem::path path_;
  std::string results_;
};

}  // namespace rankfold
