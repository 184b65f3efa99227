// The order of an epoch's samples.
#pragma once

#include <numeric>
#include <vector>

#include "core/random.h"

namespace rankfold {

/// Fisher and Yates's shuffle. std::shuffle's order differs between standard libraries.
inline std::vector<int> shuffled_indices(int count, Random random) {
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  for (int last = count - 1; last > 0; --last) {
    std::swap(indices[last], indices[random.below(last + 1)]);
  }
  return indices;
}

}  // namespace rankfold
