#include "core/arena.h"

#include <cstdlib>

namespace rankfold {

Arena::Arena(Device device)
    : Arena(std::move(device), std::getenv("RANKFOLD_SEPARATE_BUFFERS") != nullptr) {}

Arena::Arena(Device device, bool separate_buffers)
    : device_(std::move(device)), separate_buffers_(separate_buffers) {}

void Arena::place(const Plan& plan) {
  Driver& driver = device_.driver();
  if (separate_buffers_) {
    for (const Plan::Buffer& buffer : plan.buffers) {
      Storage& storage = *buffer.storage;
      storage.memory = driver.allocate(storage.readable_bytes(), Placement::kDevice);
      storage.address = storage.memory.get();
    }
    return;
  }
  if (plan.arena_bytes > bytes_) {
    // Freed first, as the two may not fit together.
    memory_.reset();
    bytes_ = 0;
    ++generation_;
    memory_ = driver.allocate(plan.arena_bytes, Placement::kDevice);
    bytes_ = plan.arena_bytes;
  }
  for (const Plan::Buffer& buffer : plan.buffers) {
    buffer.storage->address = memory_.get() + buffer.offset;
  }
}

}  // namespace rankfold
