#include "kernels/depthwise.h"

#include <fmt/core.h>

#include <algorithm>

#include "reference/conv.h"
#include "sweep_cases.h"

namespace rankfold::test {
namespace {

class Depthwise : public SweepTest {
 protected:
  void check(Shape shape, const ConvGeometry& geometry, DType dtype, int first_channel) {
    const Array input = random_array(shape, dtype, random);
    const Array weight =
        random_array({shape.c, geometry.kernel.h, geometry.kernel.w, 1}, dtype, random);
    const Array expected = reference::conv(input, weight, geometry, true);
    const GuardedTensor inputs(device(), input, dtype, first_channel);
    const Tensor weights = to_tensor(device(), weight, dtype);
    const GuardedTensor output(device(), expected.shape, dtype, first_channel);
    run_op([&](Binder& bind) {
      return DepthwiseForward{geometry, bind.read(inputs.tensor()), bind.read(weights),
                              bind.write(output.tensor())};
    });
    EXPECT_TRUE(is_close(output.download(), expected, tolerance_of(dtype)));

    const Array gradient = random_array(expected.shape, dtype, random);
    const Array before = random_array(weight.shape, DType::kFloat32, random);
    const GuardedTensor output_gradient(device(), gradient, dtype, first_channel);
    const GuardedTensor input_gradient(device(), shape, dtype, first_channel);
    const Tensor weight_gradient = to_tensor(device(), before);
    run_op([&](Binder& bind) {
      return DepthwiseBackward{.geometry = geometry,
                               .input = bind.read(inputs.tensor()),
                               .weight = bind.read(weights),
                               .output_gradient = bind.read(output_gradient.tensor()),
                               .input_gradient = bind.write(input_gradient.tensor()),
                               .weight_gradient = bind.write<float>(weight_gradient)};
    });
    auto [of_input, of_weight] = reference::conv_backward(input, weight, gradient, geometry, true);
    std::ranges::transform(of_weight.values, before.values, of_weight.values.begin(), std::plus{});
    EXPECT_TRUE(is_close(input_gradient.download(), of_input, tolerance_of(dtype)));
    EXPECT_TRUE(is_close(to_array(weight_gradient), of_weight, tolerance_of(DType::kFloat32)));
  }

  void check(Shape shape, const ConvGeometry& geometry) {
    for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
      for (const int first_channel : {8, 1}) {
        SCOPED_TRACE(fmt::format("{} {} from channel {}, kernel {}x{}, stride {}x{}",
                                 to_string(shape), name_of(dtype), first_channel, geometry.kernel.h,
                                 geometry.kernel.w, geometry.stride.h, geometry.stride.w));
        for_each_code_path([&] { check(shape, geometry, dtype, first_channel); });
      }
    }
  }
};

TEST_P(Depthwise, MatchesTheReferenceOnTheFactorisedLayers) {
  for (const int stride : {1, 2}) {
    for (const Shape shape : {Shape{2, 40, 40, 16}, Shape{1, 21, 23, 100}, Shape{3, 2, 1, 3}}) {
      check(shape, ConvGeometry::square(3, stride));
      check(shape, {.kernel = {3, 1}, .stride = {stride, 1}, .padding = {1, 0}});
      check(shape, {.kernel = {1, 3}, .stride = {1, stride}, .padding = {0, 1}});
    }
  }
  check({1, 3, 2, 300}, ConvGeometry::square(7));
}

TEST_P(Depthwise, MatchesTheReferenceOnRandomGeometries) {
  for (int trial = 0; trial < 24; ++trial) {
    const Shape shape = random_shape(random, 7);
    check(shape, random_geometry(random));
  }
}

// Large enough that each thread of an H100 takes several turns.
TEST_P(Depthwise, MatchesTheReferenceOnManyParts) {
  check({2, 61, 60, 64}, ConvGeometry::square(3), DType::kFloat32, 1);
}

RANKFOLD_TEST_ON_EACH_DEVICE(Depthwise);

TEST(DepthwiseReference, MatchesFiniteDifferences) {
  Random random(9);
  const ConvGeometry geometry{.kernel = {3, 2}, .stride = {2, 1}, .padding = {1, 1}};
  const Array input = random_array({2, 5, 4, 3}, DType::kFloat32, random);
  const Array weight = random_array({3, 3, 2, 1}, DType::kFloat32, random);
  const Array gradient =
      random_array(geometry.output_shape(input.shape, 3), DType::kFloat32, random);
  const auto of_input = [&](const Array& at) {
    return dot(reference::conv(at, weight, geometry, true), gradient);
  };
  const auto of_weight = [&](const Array& at) {
    return dot(reference::conv(input, at, geometry, true), gradient);
  };
  const auto gradients = reference::conv_backward(input, weight, gradient, geometry, true);
  EXPECT_TRUE(is_close(gradients.input, numerical_gradient(of_input, input), 1e-7));
  EXPECT_TRUE(is_close(gradients.weight, numerical_gradient(of_weight, weight), 1e-7));
}

}  // namespace
}  // namespace rankfold::test
