// An epoch's worth of per-step records on the device. Each replay takes or adds the next ones, so
// the same graph serves every step and the host has nothing to send or wait for.
#pragma once

#include <atomic>
#include <span>
#include <string>
#include <vector>

#include "core/tape.h"
#include "kernels/queue.h"

namespace rankfold {

template <class Record>
class DeviceQueue {
  static_assert(std::is_trivially_copyable_v<Record> && sizeof(Record) % sizeof(uint32_t) == 0);

 public:
  /// A queue that the host reads while the device fills it needs `Placement::kHost`.
  DeviceQueue(const Device& device, int capacity, Placement placement = Placement::kDevice)
      : records_(Tensor::allocate_array<Record>(device, capacity, placement)),
        position_(Tensor::allocate_array<int>(device, 1, placement)) {}

  /// Starts again at the front, with these records. Waits for the device.
  void reset(std::span<const Record> records = {}) const {
    constexpr int kFront = 0;
    records_.upload_array(records);
    position_.upload_array(std::span(&kFront, 1));
  }

  /// Records taking the next `count` records, and returns the array that will hold them.
  Tensor pop(Tape& tape, std::string name, int count = 1) const {
    Tensor slot = Tensor::planned_array<Record>(count);
    transfer(tape, std::move(name), QueueTransfer::Direction::kPop, slot);
    return slot;
  }

  /// Records adding an array of records.
  void push(Tape& tape, std::string name, const Tensor& slot) const {
    transfer(tape, std::move(name), QueueTransfer::Direction::kPush, slot);
  }

  /// What has been pushed so far, without waiting. For a queue placed on the host.
  std::span<const Record> pushed() const {
    const int words = std::atomic_ref(*position_.view().template as<int>()).load();
    return {records_.view().template as<const Record>(), words * sizeof(uint32_t) / sizeof(Record)};
  }

 private:
  void transfer(Tape& tape, std::string name, QueueTransfer::Direction direction,
                const Tensor& slot) const {
    tape.launch(std::move(name), [=, records = records_, position = position_](Binder& bind) {
      const bool pops = direction == QueueTransfer::Direction::kPop;
      return QueueTransfer{
          .direction = direction,
          .queue = bind.write<uint32_t>(records),
          .position = bind.write<int>(position),
          .slot = (pops ? bind.write(slot) : bind.read(slot)).template as<uint32_t>(),
          .words = static_cast<int>(slot.shape().elements() / sizeof(uint32_t))};
    });
  }

  Tensor records_;
  Tensor position_;
};

}  // namespace rankfold
