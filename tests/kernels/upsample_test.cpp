#include "kernels/upsample.h"

#include "reference/pool.h"
#include "sweep_cases.h"

namespace rankfold::test {
namespace {

class Upsample : public SweepTest {
 protected:
  void check(Shape shape, const Fusion& fusion) {
    const RandomActivation input(device(), shape, fusion, random);
    const Array expected = reference::upsample(input.values());
    const GuardedTensor output(device(), expected.shape, fusion.dtype, fusion.first_channel);
    run_op([&](Binder& bind) {
      return UpsampleForward{input.bind(bind), bind.write(output.tensor())};
    });
    EXPECT_TRUE(is_close(output.download(), expected, tolerance_of(fusion.dtype)));

    const Array gradient = random_array(expected.shape, fusion.dtype, random);
    const GuardedTensor source(device(), gradient, fusion.dtype, fusion.first_channel);
    const CheckedSink sink(device(), input, fusion, random);
    run_op([&](Binder& bind) {
      return UpsampleBackward{bind.read(source.tensor()), input.bind(bind), sink.bind(bind)};
    });
    sink.expect_received(reference::upsample_backward(gradient), tolerance_of(fusion.dtype));
  }
};

TEST_P(Upsample, MatchesTheReferenceInBothDirections) {
  std::vector<Shape> shapes{{1, 10, 10, 256}, {2, 12, 20, 128}, {3, 1, 7, 3}, {2, 5, 1, 300}};
  for (int extra = 0; extra < 4; ++extra) shapes.push_back(random_shape(random));
  for (const Shape shape : shapes) {
    for_each_fusion(shape, [&](const Fusion& fusion) { check(shape, fusion); });
  }
}

RANKFOLD_TEST_ON_EACH_DEVICE(Upsample);

TEST(UpsampleReference, MatchesFiniteDifferences) {
  Random random(4);
  const Array input = random_array({2, 2, 3, 2}, DType::kFloat32, random);
  const Array weights = random_array({2, 4, 6, 2}, DType::kFloat32, random);
  const auto objective = [&](const Array& at) { return dot(reference::upsample(at), weights); };
  EXPECT_TRUE(
      is_close(reference::upsample_backward(weights), numerical_gradient(objective, input), 1e-7));
}

}  // namespace
}  // namespace rankfold::test
