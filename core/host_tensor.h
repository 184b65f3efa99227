// Named float arrays on the host, as checkpoints hold them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace rankfold {

/// Row-major, with PyTorch's order of dimensions.
struct HostTensor {
  std::vector<int64_t> dims;
  std::vector<float> values;

  friend bool operator==(const HostTensor&, const HostTensor&) = default;
};

using StateDict = std::map<std::string, HostTensor>;

}  // namespace rankfold
