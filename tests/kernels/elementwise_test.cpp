#include "kernels/elementwise.h"

#include <algorithm>
#include <cmath>

#include "sweep_cases.h"

namespace rankfold::test {
namespace {

class Elementwise : public SweepTest {
 protected:
  /// Calls `check(shape, fusion)` for real shapes, awkward ones and a few random ones.
  template <class Check>
  void for_each_case(Check check) {
    std::vector<Shape> shapes{{1, 20, 20, 128}, {2, 40, 40, 16}, {3, 7, 5, 10},
                              {1, 3, 3, 3},     {2, 5, 9, 100},  {1, 2, 5, 549}};
    for (int extra = 0; extra < 4; ++extra) shapes.push_back(random_shape(random));
    for (const Shape shape : shapes) {
      for_each_fusion(shape, [&](const Fusion& fusion) { check(shape, fusion); });
    }
  }

  void pass(const Tensor& source, const RandomActivation& input, const CheckedSink& sink) const {
    run_op([&](Binder& bind) {
      return PassGradient{
          .source = bind.read(source), .input = input.bind(bind), .sink = sink.bind(bind)};
    });
  }
};

TEST_P(Elementwise, MaterialisesValues) {
  for_each_case([&](Shape shape, const Fusion& fusion) {
    const RandomActivation input(device(), shape, fusion, random);
    const GuardedTensor output(device(), shape, fusion.dtype, fusion.first_channel);
    run_op([&](Binder& bind) {
      return Materialise{.input = input.bind(bind), .output = bind.write(output.tensor())};
    });
    EXPECT_TRUE(is_close(output.download(), input.values(), tolerance_of(fusion.dtype)));
  });
}

TEST_P(Elementwise, AddsValuesThatAreFusedDifferently) {
  for_each_case([&](Shape shape, const Fusion& fusion) {
    const RandomActivation input(device(), shape, fusion, random);
    const Fusion other = fusions_for(shape.c, fusion.dtype)[random.below(4)];
    const RandomActivation addend(device(), shape, other, random);
    const GuardedTensor output(device(), shape, fusion.dtype, 8);
    run_op([&](Binder& bind) {
      return Materialise{input.bind(bind), addend.bind(bind), bind.write(output.tensor())};
    });
    Array sum = input.values();
    std::ranges::transform(sum.values, addend.values().values, sum.values.begin(), std::plus{});
    EXPECT_TRUE(is_close(output.download(), sum, tolerance_of(fusion.dtype)));
  });
}

TEST_P(Elementwise, PassesAGradient) {
  for_each_case([&](Shape shape, const Fusion& fusion) {
    const RandomActivation input(device(), shape, fusion, random);
    const CheckedSink sink(device(), input, fusion, random);
    const Array source = random_array(shape, fusion.dtype, random);
    pass(GuardedTensor(device(), source, fusion.dtype, fusion.first_channel).tensor(), input, sink);
    sink.expect_received(source, tolerance_of(fusion.dtype));
  });
}

TEST_P(Elementwise, FinishesAGradientInPlace) {
  const Shape shape{2, 9, 11, 28};
  for_each_fusion(shape, [&](Fusion fusion) {
    fusion.accumulates = false;
    const RandomActivation input(device(), shape, fusion, random);
    const CheckedSink sink(device(), input, fusion, random);
    const Array source = random_array(shape, fusion.dtype, random);
    sink.tensor().upload(std::vector<float>(source.values.begin(), source.values.end()));
    pass(sink.tensor(), input, sink);
    sink.expect_received(source, tolerance_of(fusion.dtype));
  });
}

// Large enough that each thread of an H100 takes several turns.
TEST_P(Elementwise, PassesAGradientOfManyParts) {
  const Shape shape{3, 83, 80, 64};
  const Fusion fusion{.pending = {{0, 64}}, .finished = {{0, 64}}, .accumulates = true};
  const RandomActivation input(device(), shape, fusion, random);
  const CheckedSink sink(device(), input, fusion, random);
  const Array source = random_array(shape, fusion.dtype, random);
  pass(to_tensor(device(), source), input, sink);
  sink.expect_received(source, tolerance_of(fusion.dtype));
}

TEST_P(Elementwise, PassesNanOnToItsOwnPlaceOnly) {
  const Shape shape{1, 4, 4, 12};
  for_each_fusion(shape, [&](const Fusion& fusion) {
    const RandomActivation input(device(), shape, fusion, random);
    const CheckedSink sink(device(), input, fusion, random);
    Array source(shape);
    source.values.back() = std::nan("");
    pass(to_tensor(device(), source, fusion.dtype), input, sink);
    const std::vector<float> stored = sink.tensor().download();
    EXPECT_TRUE(std::isnan(stored.back()));
    EXPECT_EQ(std::ranges::count_if(stored, [](float value) { return std::isnan(value); }), 1);
  });
}

TEST_P(Elementwise, AddsTheSumOfThePixels) {
  for_each_case([&](Shape shape, const Fusion& fusion) {
    const Array values = random_array(shape, fusion.dtype, random);
    const GuardedTensor input(device(), values, fusion.dtype, fusion.first_channel);
    Array expected = random_array({.c = shape.c}, DType::kFloat32, random);
    const GuardedTensor sums(device(), expected, DType::kFloat32, 1);
    run_op([&](Binder& bind) {
      return SumPixels{bind.read(input.tensor()), bind.write<float>(sums.tensor())};
    });
    for (size_t index = 0; index < values.values.size(); ++index) {
      expected.values[index % shape.c] += values.values[index];
    }
    EXPECT_TRUE(is_close(sums.download(), expected, tolerance_of(DType::kFloat32)));
  });
}

TEST_P(Elementwise, ClearsOnlyItsOwnChannels) {
  for_each_case([&](Shape shape, const Fusion& fusion) {
    const GuardedTensor output(device(), shape, fusion.dtype, fusion.first_channel);
    run_op([&](Binder& bind) { return Clear{bind.write(output.tensor())}; });
    EXPECT_TRUE(is_close(output.download(), Array(shape), 0));
  });
}

TEST_P(Elementwise, ClearsDenseTensors) {
  for (const Shape shape : {Shape{.c = 70001}, Shape{.w = 70001}, Shape{2, 50, 50, 8}}) {
    const Tensor output = to_tensor(device(), Array(shape, 1));
    run_op([&](Binder& bind) { return Clear{bind.write(output)}; });
    EXPECT_TRUE(is_close(to_array(output), Array(shape), 0));
  }
}

RANKFOLD_TEST_ON_EACH_DEVICE(Elementwise);

TEST(ElementwiseThreads, DoNotChangeTheBitsOfASum) {
  Random random(2);
  const Array values = random_array({2, 60, 60, 24}, DType::kFloat32, random);
  const auto sum_with = [&](int threads) {
    Tape tape(Device::cpu(threads));
    const Tensor input = to_tensor(tape.device(), values);
    const Tensor sums = to_tensor(tape.device(), Array({.c = values.shape.c}));
    tape.launch("sum",
                [&](Binder& bind) { return SumPixels{bind.read(input), bind.write<float>(sums)}; });
    run_once(tape);
    return sums.download();
  };
  EXPECT_EQ(sum_with(1), sum_with(3));
}

}  // namespace
}  // namespace rankfold::test
