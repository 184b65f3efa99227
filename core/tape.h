// The record of one computation: its launches in order, and how to differentiate them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/binder.h"
#include "core/gradient_ledger.h"

namespace rankfold {

struct Launch {
  std::string name;
  /// Resolves the arguments and returns a function that submits the kernel.
  std::function<std::function<void()>(Binder&)> bind;
};

class Tape {
 public:
  explicit Tape(Device device) : device_(std::move(device)) {}

  const Device& device() const { return device_; }
  const std::vector<Launch>& launches() const { return launches_; }
  GradientLedger& gradients() { return gradients_; }

  /// Records the operation that `describe(Binder&)` returns (see core/backend.h).
  ///
  /// `describe` is called after recording has ended, once to plan and again whenever addresses
  /// change, so it must capture by value.
  template <class Describe>
  void launch(std::string name, Describe describe) {
    auto bind = [describe = std::move(describe), device = device_,
                 scratch = Tensor()](Binder& binder) mutable -> std::function<void()> {
      auto op = describe(binder);
      if constexpr (requires { op.scratch; }) {
        if (!scratch) {
          scratch = plan_scratch(device.visit([&](auto on) { return scratch_bytes(op, on); }));
        }
        op.scratch = binder.write(scratch).data;
      }
      return [op, device] { device.visit([&](auto on) { run(op, on); }); };
    };
    launches_.push_back({std::move(name), std::move(bind)});
  }

  /// Registers what the operation just recorded adds to the backward pass.
  void on_backward(std::function<void()> record) { backward_.push_back(std::move(record)); }

  /// Records the backward pass of everything so far.
  void backward() {
    for (; !backward_.empty(); backward_.pop_back()) backward_.back()();
  }

 private:
  /// Undefined for 0 bytes.
  static Tensor plan_scratch(size_t bytes) {
    constexpr size_t kBlock = 256;
    if (bytes == 0) return {};
    return Tensor::planned_array<std::byte[kBlock]>(static_cast<int>(ceil_div(bytes, kBlock)));
  }

  Device device_;
  std::vector<Launch> launches_;
  std::vector<std::function<void()>> backward_;
  GradientLedger gradients_;
};

}  // namespace rankfold
