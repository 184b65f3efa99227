#include "core/driver.h"

#include <fmt/core.h>
#include <omp.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <new>

#include "core/portable.h"

namespace rankfold {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kHugePage = size_t{2} << 20U;

class CpuDriver final : public Driver {
 public:
  explicit CpuDriver(int threads) : threads_(threads > 0 ? threads : omp_get_max_threads()) {}

  std::variant<Cpu, Cuda> backend() const override { return Cpu{threads_}; }

  std::string description() const override {
    return fmt::format("cpu ({} thread{})", threads_, threads_ == 1 ? "" : "s");
  }

  bool has_bf16() const override {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512bf16") != 0;
#else
    return false;
#endif
  }

  // The page cache gives way on demand, so "free" pages would say too little.
  size_t free_bytes() const override { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE); }

  Memory allocate_uncounted(size_t bytes, Placement /*placement*/) override {
    // Kernels stream through far more 4 KB pages than the TLB holds.
    const size_t alignment = bytes >= kHugePage ? kHugePage : kAlignment;
    const size_t size = round_up(bytes, alignment);
    void* data = std::aligned_alloc(alignment, size);
    if (data == nullptr) throw std::bad_alloc();
    if (alignment == kHugePage) madvise(data, size, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(data), std::free};
  }

  void copy(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }
  void clear(void* data, size_t bytes) override { std::memset(data, 0, bytes); }
  void synchronize() override {}
  bool is_idle() override { return true; }
  void set_profiling(bool /*on*/) override {}

  std::function<void()> compile(std::vector<Task> tasks) override {
    return [tasks = std::move(tasks)] {
      for (const Task& task : tasks) task.submit();
    };
  }

 private:
  int threads_;
};

}  // namespace

std::shared_ptr<Driver> make_cpu_driver(int threads) {
  if (threads > 0) omp_set_num_threads(threads);
  return std::make_shared<CpuDriver>(threads);
}

}  // namespace rankfold
