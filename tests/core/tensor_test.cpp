#include "core/tensor.h"

#include <gmock/gmock.h>

#include <cmath>

#include "support/devices.h"

namespace rankfold::test {
namespace {

using testing::ElementsAre;

TEST(BFloat16, RoundsToNearestEven) {
  EXPECT_EQ(float(BFloat16(1 + 0x1p-8F)), 1.0F);
  EXPECT_EQ(float(BFloat16(1 + 3 * 0x1p-8F)), 1 + 0x1p-6F);
  EXPECT_EQ(float(BFloat16(1 + 0x1.1p-8F)), 1 + 0x1p-7F);
  EXPECT_TRUE(std::isnan(float(BFloat16(std::bit_cast<float>(0x7F800001U)))));
}

TEST(Tensor, EmbeddingMovesEveryViewOfAStorage) {
  const Tensor part = Tensor::planned({2, 3, 3, 16}, DType::kBFloat16);
  const Tensor half = part.channels({8, 16});
  const Tensor whole = Tensor::planned({2, 3, 3, 40}, DType::kBFloat16);
  part.embed_in(whole, 24);
  EXPECT_EQ(half.region().storage, whole.region().storage);
  EXPECT_EQ(half.region().channels, (ChannelRange{32, 40}));
  EXPECT_EQ(half.view().stride, 40);
  EXPECT_THROW(part.embed_in(whole, 0), std::invalid_argument);
}

TEST(Tensor, RefusesViewsOutsideItself) {
  const Tensor tensor = Tensor::planned({1, 2, 2, 8}, DType::kFloat32);
  EXPECT_THROW(tensor.channels({4, 9}), std::invalid_argument);
  EXPECT_THROW(tensor.window(30, {.c = 3}), std::invalid_argument);
  EXPECT_THROW(tensor.download(), std::invalid_argument);
}

class TensorTransfer : public DeviceTest {};
RANKFOLD_TEST_ON_EACH_DEVICE(TensorTransfer);

TEST_P(TensorTransfer, ViewsShareTheirStorage) {
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
    const Tensor tensor = Tensor::allocate(device(), {.w = 2, .c = 3}, dtype);
    tensor.channels({1, 3}).upload(std::vector<float>{1, 2, 3, 4});
    EXPECT_THAT(tensor.download(), ElementsAre(0, 1, 2, 0, 3, 4));
    EXPECT_THAT(tensor.window(2, {.c = 3}).download(), ElementsAre(2, 0, 3));
  }
}

}  // namespace
}  // namespace rankfold::test
