#include "kernels/average_pool.h"

#include "reference/pool.h"
#include "sweep_cases.h"

namespace rankfold::test {
namespace {

class AveragePool : public SweepTest {
 protected:
  void check(Shape shape, Extent window, const Fusion& fusion) {
    const RandomActivation input(device(), shape, fusion, random);
    const Array expected = reference::average_pool(input.values(), window);
    const GuardedTensor output(device(), expected.shape, fusion.dtype, fusion.first_channel);
    run_op([&](Binder& bind) {
      return AveragePoolForward{input.bind(bind), bind.write(output.tensor())};
    });
    EXPECT_TRUE(is_close(output.download(), expected, tolerance_of(fusion.dtype)));

    const Array gradient = random_array(expected.shape, fusion.dtype, random);
    const GuardedTensor source(device(), gradient, fusion.dtype, fusion.first_channel);
    const CheckedSink sink(device(), input, fusion, random);
    run_op([&](Binder& bind) {
      return AveragePoolBackward{bind.read(source.tensor()), input.bind(bind), sink.bind(bind)};
    });
    sink.expect_received(reference::average_pool_backward(gradient, window),
                         tolerance_of(fusion.dtype));
  }
};
RANKFOLD_TEST_ON_EACH_DEVICE(AveragePool);

TEST_P(AveragePool, MatchesTheReferenceInBothDirections) {
  std::vector<std::pair<Shape, Extent>> cases{{{2, 8, 8, 256}, {2, 2}}, {{3, 4, 4, 1024}, {4, 4}}};
  for (int extra = 0; extra < 4; ++extra) {
    const Shape small = random_shape(random, 1);
    const Extent window{1 + random.below(3), 1 + random.below(3)};
    cases.push_back({{small.n, small.h * window.h, small.w * window.w, small.c}, window});
  }
  for (const auto& one : cases) {
    for_each_fusion(one.first, [&](const Fusion& fusion) { check(one.first, one.second, fusion); });
  }
}

TEST(AveragePoolReference, MatchesFiniteDifferences) {
  Random random(4);
  const Array input = random_array({2, 4, 6, 2}, DType::kFloat32, random);
  const Array weights = random_array({2, 2, 2, 2}, DType::kFloat32, random);
  const auto objective = [&](const Array& at) {
    return dot(reference::average_pool(at, {2, 3}), weights);
  };
  EXPECT_TRUE(is_close(reference::average_pool_backward(weights, {2, 3}),
                       numerical_gradient(objective, input), 1e-7));
}

}  // namespace
}  // namespace rankfold::test
