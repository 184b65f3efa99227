// Runs one test on every back end.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "core/program.h"

namespace rankfold::test {

/// Derive a suite from this, write its tests with TEST_P, and instantiate it with
/// RANKFOLD_TEST_ON_EACH_DEVICE. The CUDA half skips itself when there is no GPU.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  const Device& device() const { return device_; }

  /// Runs the operation that `describe(Binder&)` returns, and waits for it.
  template <class Describe>
  void run_op(Describe describe) const {
    Tape tape(device_);
    tape.launch("op", std::move(describe));
    run_once(tape);
  }

 private:
  Device device_ = Device::cpu();
};

/// Whether CUDA runs in a simulator (GPUSIM is set), where tests should keep to small sizes.
bool is_simulated();

}  // namespace rankfold::test

#define RANKFOLD_TEST_ON_EACH_DEVICE(Suite)                         \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("cpu", "cuda"), \
                           [](const auto& named) { return named.param; })
