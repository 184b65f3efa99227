// Cuts an operation's scratch memory into arrays.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/portable.h"

namespace rankfold {

/// Without memory it only counts, so that one function serves both `scratch_bytes` and `run`.
class ScratchCarver {
 public:
  explicit ScratchCarver(void* scratch = nullptr) : base_(static_cast<std::byte*>(scratch)) {}

  /// The array is uninitialised, and aligned as the scratch itself is.
  template <class T>
  T* take(int64_t count) {
    constexpr size_t kAlignment = 256;
    const size_t offset = bytes_;
    bytes_ += round_up<size_t>(count * sizeof(T), kAlignment);
    return base_ ? reinterpret_cast<T*>(base_ + offset) : nullptr;
  }

  size_t bytes() const { return bytes_; }

 private:
  std::byte* base_;
  size_t bytes_ = 0;
};

}  // namespace rankfold
