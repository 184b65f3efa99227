#include "support/devices.h"

#include <cstdlib>

namespace rankfold::test {

void DeviceTest::SetUp() {
  if (GetParam() != "cuda") return;
  if (!Device::has_cuda()) {
    // Where a GPU is the point of the run, a skip would pass for success.
    ASSERT_EQ(std::getenv("RANKFOLD_REQUIRE_CUDA"), nullptr) << cuda_obstacle(0);
    GTEST_SKIP() << "no GPU: " << cuda_obstacle(0);
  }
  device_ = Device::cuda();
}

bool is_simulated() { return std::getenv("GPUSIM") != nullptr; }

}  // namespace rankfold::test
