#include "kernels/pool.h"

#include <cmath>

#include "reference/pool.h"
#include "sweep_cases.h"

namespace rankfold::test {
namespace {

Array download_bytes(const Tensor& tensor) {
  Array array(tensor.shape());
  const int channels = array.shape.c;
  const int stride = tensor.view().stride;
  const auto bytes = tensor.download_array<uint8_t>((array.shape.pixels() - 1) * stride + channels);
  for (size_t index = 0; index < array.values.size(); ++index) {
    array.values[index] = bytes[index / channels * stride + index % channels];
  }
  return array;
}

class MaxPool : public SweepTest {
 protected:
  Tensor allocate_winners(Shape shape) const {
    return Tensor::allocate(device(), shape, DType::kByte, Layout::kPadded);
  }

  void check(Shape shape, const ConvGeometry& window, const Fusion& fusion) {
    const RandomActivation input(device(), shape, fusion, random);
    const Array expected_taps = reference::max_pool_winners(input.values(), window);
    const Array expected = reference::pick_taps(input.values(), expected_taps, window);
    const GuardedTensor output(device(), expected.shape, fusion.dtype, fusion.first_channel);
    const Tensor winners = allocate_winners(expected.shape);
    run_op([&](Binder& bind) {
      return MaxPoolForward{window, input.bind(bind), bind.write(output.tensor()),
                            bind.write(winners)};
    });
    EXPECT_TRUE(is_close(output.download(), expected, tolerance_of(fusion.dtype)));

    // fp32 may rank two nearly equal values the other way round, but a tie has only one winner.
    const Array taps = download_bytes(winners);
    const Array picked = reference::pick_taps(input.values(), taps, window);
    EXPECT_TRUE(is_close(picked, expected, tolerance_of(DType::kFloat32)));
    for (size_t index = 0; index < taps.values.size(); ++index) {
      if (picked.values[index] != expected.values[index]) continue;
      ASSERT_EQ(taps.values[index], expected_taps.values[index]) << "at element " << index;
    }

    const Array gradient = random_array(expected.shape, fusion.dtype, random);
    const GuardedTensor source(device(), gradient, fusion.dtype, fusion.first_channel);
    const CheckedSink sink(device(), input, fusion, random);
    run_op([&](Binder& bind) {
      return MaxPoolBackward{window, bind.read(source.tensor()), bind.read(winners),
                             input.bind(bind), sink.bind(bind)};
    });
    sink.expect_received(reference::pick_taps_backward(shape, taps, window, gradient),
                         tolerance_of(fusion.dtype));
  }

  void check(Shape shape, const ConvGeometry& window) {
    for_each_fusion(shape, [&](const Fusion& fusion) { check(shape, window, fusion); });
  }
};

TEST_P(MaxPool, MatchesTheReferenceOnTheModelsWindows) {
  check({1, 20, 20, 128}, ConvGeometry::square(5));
  check({2, 45, 3, 12}, ConvGeometry::square(5));
  check({2, 2, 2, 3}, ConvGeometry::square(5));
  check({2, 32, 9, 64}, {.kernel = {2, 2}, .stride = {2, 2}});
  check({2, 27, 16, 20}, ConvGeometry::square(3, 2));
}

TEST_P(MaxPool, MatchesTheReferenceOnRandomWindows) {
  for (int trial = 0; trial < 8; ++trial) {
    const Shape shape = random_shape(random, 7);
    check(shape, random_geometry(random));
  }
}

TEST_P(MaxPool, KeepsNanAndPrefersMinusInfinityToPadding) {
  Array values({1, 3, 3, 8}, -INFINITY);
  values(0, 0, 0, 1) = std::nan("");
  values(0, 1, 1, 1) = INFINITY;
  const Tensor input = to_tensor(device(), values);
  const Tensor output = to_tensor(device(), Array(values.shape));
  const Tensor winners = allocate_winners(values.shape);
  for (const Tensor& wanted : {Tensor(), winners}) {
    run_op([&](Binder& bind) {
      return MaxPoolForward{ConvGeometry::square(3),
                            {.raw = bind.read(input)},
                            bind.write(output),
                            bind.write(wanted)};
    });
    const Array result = to_array(output);
    EXPECT_EQ(result(0, 0, 0, 0), -INFINITY);
    EXPECT_TRUE(std::isnan(result(0, 1, 1, 1)));
    EXPECT_EQ(result(0, 2, 2, 1), INFINITY);
  }
  EXPECT_EQ(download_bytes(winners)(0, 0, 0, 0), 4);
}

RANKFOLD_TEST_ON_EACH_DEVICE(MaxPool);

TEST(MaxPoolReference, MatchesFiniteDifferences) {
  Random random(6);
  const ConvGeometry window = ConvGeometry::square(3, 2);
  const Array input = random_array({2, 5, 4, 2}, DType::kFloat32, random);
  const Array taps = reference::max_pool_winners(input, window);
  const Array weights = random_array(taps.shape, DType::kFloat32, random);
  const auto objective = [&](const Array& at) {
    return dot(reference::pick_taps(at, reference::max_pool_winners(at, window), window), weights);
  };
  EXPECT_TRUE(is_close(reference::pick_taps_backward(input.shape, taps, window, weights),
                       numerical_gradient(objective, input), 1e-7));
}

}  // namespace
}  // namespace rankfold::test
