#include "kernels/cpu/parallel.h"

#include <omp.h>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace rankfold::cpu {
namespace {

#ifdef __x86_64__
class FlushSubnormals {
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
};
#else
struct FlushSubnormals {};  // Arm handles them at full speed
#endif

}  // namespace

void run_tasks(Cpu on, int64_t tasks, TaskFunction function, const void* context) {
#pragma omp parallel num_threads(on.threads) if (tasks > 1)
  {
    [[maybe_unused]] const FlushSubnormals flush;
    const int thread = omp_get_thread_num();
#pragma omp for schedule(guided) nowait
    for (int64_t task = 0; task < tasks; ++task) function(context, task, thread);
  }
}

}  // namespace rankfold::cpu
