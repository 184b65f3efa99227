// The safetensors format: a length, a JSON header, and raw little-endian values.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/host_tensor.h"

namespace rankfold {

struct Safetensors {
  StateDict tensors;
  std::map<std::string, std::string> metadata;
};

/// Converts F64, F32, F16, BF16 and I64 tensors to floats. Anything wrong with the file is an
/// `InputError` that names it.
Safetensors read_safetensors(const std::filesystem::path& path);

/// Atomically, in F32.
void write_safetensors(const std::filesystem::path& path, const Safetensors& content);

}  // namespace rankfold
