#include "kernels/batch_norm.h"

#include <cmath>

#include "sweep_cases.h"

namespace rankfold::test {
namespace {

class BatchNormSweeps : public SweepTest {
 protected:
  std::vector<Shape> shapes() {
    return {{3, 16, 16, 160}, {2, 4, 4, 992}, random_shape(random), random_shape(random)};
  }
};
RANKFOLD_TEST_ON_EACH_DEVICE(BatchNormSweeps);

TEST_P(BatchNormSweeps, MeasureTheBatchAsTheReferenceDoes) {
  for (const Shape shape : shapes()) {
    for_each_fusion(shape, [&](const Fusion& fusion) {
      const Array values = random_array(shape, fusion.dtype, random, -1, 3);
      const GuardedTensor input(device(), values, fusion.dtype, fusion.first_channel);
      const Tensor ones = to_tensor(device(), Array({.c = shape.c}, 1));
      const Tensor table = to_tensor(device(), Array({.w = NormTable::kRows + 2, .c = shape.c}));
      run_op([&](Binder& bind) {
        const View rows = bind.write(table);
        return MeasureBatch{bind.read(input.tensor()),
                            {{rows.as<float>(), rows.stride},
                             bind.read<float>(ones),
                             bind.read<float>(ones),
                             1e-5F,
                             rows.pixel<float>(4),
                             rows.pixel<float>(5)}};
      });
      const auto [mean, variance] = reference::moments(values);
      const Array rows = to_array(table);
      for (int channel = 0; channel < shape.c; ++channel) {
        const double scale = 1 / std::sqrt(variance[channel] + 1e-5);
        ASSERT_NEAR(rows(0, 0, 0, channel), scale, 1e-5 * scale);
        ASSERT_NEAR(rows(0, 0, 4, channel), mean[channel], 1e-5);
      }
    });
  }
}

TEST_P(BatchNormSweeps, PassTheRawGradientToASink) {
  for (const Shape shape : shapes()) {
    for_each_fusion(shape, [&](const Fusion& fusion) {
      const Array dz = random_array(shape, fusion.dtype, random);
      const Array raw = random_array(shape, fusion.dtype, random);
      const Array factors = random_array({.w = 3, .c = shape.c}, DType::kFloat32, random);
      const GuardedTensor dz_tensor(device(), dz, fusion.dtype, fusion.first_channel);
      const GuardedTensor raw_tensor(device(), raw, fusion.dtype, fusion.first_channel);
      const Tensor factors_tensor = to_tensor(device(), factors);
      const RandomActivation input(device(), shape, fusion, random);
      const CheckedSink sink(device(), input, fusion, random);
      run_op([&](Binder& bind) {
        const View rows = bind.read(factors_tensor);
        return PassRawGradient{{bind.read(dz_tensor.tensor()), bind.read(raw_tensor.tensor()),
                                rows.pixel<float>(0), rows.pixel<float>(1), rows.pixel<float>(2)},
                               input.bind(bind),
                               sink.bind(bind)};
      });
      Array expected(shape);
      for (int index = 0; index < std::ssize(expected.values); ++index) {
        const auto factor = [&](int row) { return factors(0, 0, row, index % shape.c); };
        expected.values[index] =
            factor(0) * dz.values[index] + factor(1) * raw.values[index] + factor(2);
      }
      sink.expect_received(expected, tolerance_of(fusion.dtype));
    });
  }
}

}  // namespace
}  // namespace rankfold::test
