// What each kind of device provides: memory, copies and the replay of tasks.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "core/backend.h"

namespace rankfold {

/// Device memory, freed with its last owner.
using Memory = std::shared_ptr<std::byte>;

/// A kernel with all its arguments bound, and the earlier tasks that must finish first.
struct Task {
  std::function<void()> submit;
  std::vector<int> after;
};

enum class Placement {
  kDevice,
  /// Host memory that kernels reach in place: slower for them, but the host can read it without
  /// waiting, and it does not use up the device's own.
  kHost,
};

class Driver {
 public:
  virtual ~Driver() = default;

  virtual std::variant<Cpu, Cuda> backend() const = 0;
  virtual std::string description() const = 0;
  virtual bool has_bf16() const = 0;
  virtual size_t free_bytes() const = 0;

  /// At least 256-byte aligned.
  Memory allocate(size_t bytes, Placement placement) {
    Memory block = allocate_uncounted(bytes, placement);
    *bytes_in_use_ += bytes;
    peak_bytes_ = std::max(peak_bytes_, *bytes_in_use_);
    return {block.get(), [block, bytes, in_use = bytes_in_use_](std::byte*) { *in_use -= bytes; }};
  }

  /// The most that has been allocated at one time.
  size_t peak_bytes() const { return peak_bytes_; }

  /// Copies between any two of host and device, in order with kernels. Host memory may be reused
  /// on return.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void clear(void* data, size_t bytes) = 0;
  virtual void synchronize() = 0;
  virtual bool is_idle() = 0;

  /// Returns a function that submits all the tasks, at the least cost that the device allows.
  virtual std::function<void()> compile(std::vector<Task> tasks) = 0;

  /// Starts or stops an attached profiler's recording.
  virtual void set_profiling(bool on) = 0;

 private:
  virtual Memory allocate_uncounted(size_t bytes, Placement placement) = 0;

  std::shared_ptr<size_t> bytes_in_use_ = std::make_shared<size_t>();
  size_t peak_bytes_ = 0;
};

std::shared_ptr<Driver> make_cpu_driver(int threads);
std::shared_ptr<Driver> make_cuda_driver(int index);

/// Why CUDA device `index` cannot be used; empty if it can.
std::string cuda_obstacle(int index);

}  // namespace rankfold
