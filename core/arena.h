// The memory that all programs of a device share for their planned tensors. They take turns, so
// a planned tensor holds nothing between replays.
#pragma once

#include <vector>

#include "core/planner.h"

namespace rankfold {

class Arena {
 public:
  /// With RANKFOLD_SEPARATE_BUFFERS set in the environment, every buffer gets an allocation of its
  /// own, so that a sanitizer sees an overrun.
  explicit Arena(Device device);
  Arena(Device device, bool separate_buffers);

  const Device& device() const { return device_; }
  size_t bytes() const { return bytes_; }

  /// Changes whenever growth has moved the memory; earlier addresses are then void.
  int generation() const { return generation_; }

  /// Gives each of the plan's storages its address.
  void place(const Plan& plan);

 private:
  Device device_;
  bool separate_buffers_;
  Memory memory_;
  size_t bytes_ = 0;
  int generation_ = 0;
};

}  // namespace rankfold
