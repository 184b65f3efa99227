// How CPU kernels use threads. Split work into tasks by shape alone, and let each task write its
// own results: then the bits do not depend on the number of threads.
#pragma once

#include <cstdint>

#include "core/backend.h"

namespace rankfold::cpu {

using TaskFunction = void (*)(const void* context, int64_t task, int thread);
void run_tasks(Cpu on, int64_t tasks, TaskFunction function, const void* context);

/// Calls `body(task, thread)` for every task below `tasks`, with `thread` below `on.threads`.
/// Subnormal floats count as zero meanwhile: they would cost a hundred cycles each.
template <class Body>
void parallel_for(Cpu on, int64_t tasks, const Body& body) {
  const auto call = [](const void* context, int64_t task, int thread) {
    (*static_cast<const Body*>(context))(task, thread);
  };
  run_tasks(on, tasks, call, &body);
}

}  // namespace rankfold::cpu
