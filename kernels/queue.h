// Per-step data that already lies on the device, so that a replay needs nothing from the host.
#pragma once

#include <cstdint>

#include "core/backend.h"

namespace rankfold {

/// Copies `words` from `queue + *position` to `slot`, or from `slot` to there, and advances the
/// position past them.
struct QueueTransfer {
  enum class Direction : uint8_t { kPop, kPush };

  Direction direction = Direction::kPop;
  uint32_t* queue = nullptr;
  int* position = nullptr;
  uint32_t* slot = nullptr;
  int words = 0;
};

void run(const QueueTransfer& op, Cpu on);
void run(const QueueTransfer& op, Cuda on);

}  // namespace rankfold
