// A parallel loop for work that may throw, such as reading files.
#pragma once

#include <cstdint>
#include <functional>

namespace rankfold {

/// Calls `body` for every index below `count`, on all of the process's threads. If some throw, the
/// exception of the lowest index is rethrown, so that a message does not depend on timing.
void for_each_in_parallel(int64_t count, const std::function<void(int64_t)>& body);

}  // namespace rankfold
