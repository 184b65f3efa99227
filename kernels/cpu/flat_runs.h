// Splits a flat buffer of weights into tasks.
#pragma once

#include <algorithm>

#include "core/portable.h"
#include "kernels/cpu/parallel.h"

namespace rankfold::cpu {

/// Long enough for the prefetchers to get going; short enough for a float sum, and to give each of
/// 64 threads several runs of a small model.
inline constexpr int kRunLength = 8192;

/// Calls `body(run, begin, end)` in parallel.
template <class Body>
void for_each_run(Cpu on, int size, const Body& body) {
  parallel_for(on, ceil_div(size, kRunLength), [&](int64_t run, int /*thread*/) {
    const int begin = static_cast<int>(run) * kRunLength;
    body(static_cast<int>(run), begin, begin + std::min(kRunLength, size - begin));
  });
}

}  // namespace rankfold::cpu
