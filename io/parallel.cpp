#include "io/parallel.h"

#include <atomic>
#include <exception>
#include <mutex>

namespace rankfold {

void for_each_in_parallel(int64_t count, const std::function<void(int64_t)>& body) {
  std::atomic<int64_t> first_failed = count;
  std::exception_ptr failure;
  std::mutex mutex;
#pragma omp parallel for schedule(dynamic)
  for (int64_t index = 0; index < count; ++index) {
    if (index > first_failed) continue;
    try {
      body(index);
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (index < first_failed) {
        first_failed = index;
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace rankfold
