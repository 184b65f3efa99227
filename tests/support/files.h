// Scratch folders, and the sample data that is not part of the repository.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace rankfold::test {

/// A new, empty folder that goes when this does.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

  /// Creates the file and its folders, and returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

std::string content_of(const std::filesystem::path& file);

/// The folder that RANKFOLD_SAMPLES names, holding data/ and spec/; empty if it is not set.
std::filesystem::path samples();

}  // namespace rankfold::test

#define RANKFOLD_SKIP_WITHOUT_SAMPLES() \
  if (::rankfold::test::samples().empty()) GTEST_SKIP() << "RANKFOLD_SAMPLES is not set"
