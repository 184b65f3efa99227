// From what each launch reads and writes: where planned storages lie, and what may run together.
#pragma once

#include <vector>

#include "core/binder.h"

namespace rankfold {

struct Plan {
  struct Buffer {
    Storage* storage = nullptr;
    size_t offset = 0;
    size_t bytes = 0;
    int first_launch = 0;
    int last_launch = 0;
  };

  std::vector<Buffer> buffers;
  size_t arena_bytes = 0;

  /// For each launch, the earlier ones that it waits for, leaving out those that others imply.
  /// Any order that respects these gives the same result as the recorded one.
  std::vector<std::vector<int>> dependencies;
};

/// Memory is reused only `reuse_delay` launches after its last use: reusing it at once would make
/// independent launches wait for each other.
Plan make_plan(const std::vector<std::vector<Access>>& launches, int reuse_delay);

}  // namespace rankfold
