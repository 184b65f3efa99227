#include "layers/matrix_products.h"

#include "support/devices.h"

namespace rankfold::test {
namespace {

class RecordedProducts : public DeviceTest {};

TEST_P(RecordedProducts, AreComputedOnlyWhileTheirConditionHolds) {
  constexpr int kProducts = 50;  // more than one launch takes
  const Tensor factor = Tensor::allocate(device(), {}, DType::kFloat32);
  const Tensor results = Tensor::allocate(device(), {.c = kProducts}, DType::kFloat32);
  const Tensor condition = Tensor::allocate_array<bool>(device(), 1);
  factor.upload(std::vector{3.0F});
  std::vector<Product> products(kProducts, {{factor}, {factor}});
  for (int index = 0; index < kProducts; ++index) {
    products[index].result = {results.window(index, {})};
  }
  Tape tape(device());
  multiply(tape, "squares", products, condition);

  for (const bool holds : {false, true}) {
    condition.upload_array<bool>({&holds, 1});
    run_once(tape);
    EXPECT_EQ(results.download(), std::vector<float>(kProducts, holds ? 9 : 0));
  }
}

RANKFOLD_TEST_ON_EACH_DEVICE(RecordedProducts);

}  // namespace
}  // namespace rankfold::test
