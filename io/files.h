// Whole files, in and out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace rankfold {

/// Throws `InputError`, naming the file and the cause.
std::string read_file(const std::filesystem::path& path, uintmax_t most_bytes = UINTMAX_MAX);

/// Whatever happens, even a kill or a full disk, `path` holds either all the old content or all the
/// new.
void write_file_atomically(const std::filesystem::path& path, std::string_view content);

}  // namespace rankfold
