// Tar archives, plain or gzipped, read into memory. Nothing is unpacked to disk.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>

namespace rankfold {

/// The content of each of `names` that the archive holds, in whichever folder. It is an
/// `InputError` if one occurs twice, or the archive is damaged or expands to over `most_bytes`.
std::map<std::string, std::string> read_from_tar(const std::filesystem::path& file,
                                                 const std::set<std::string>& names,
                                                 int64_t most_bytes);

}  // namespace rankfold
