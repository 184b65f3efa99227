// Each method of the CPU's convolutions, on each instruction set.
#include <cmath>

#include "kernels/cpu/gemm.h"
#include "support/convolution.h"
#include "support/instruction_sets.h"

namespace rankfold::test {
namespace {

/// The dot product of pairs is emulated on every instruction set but AVX-512.
bool can_pair() { return cpu::vector_unit().lanes < 16 || cpu::vector_unit().multiplies_pairs; }

class CpuConvolution : public ConvolutionTest {
 protected:
  /// Checks everything, on each instruction set, with one fusion for each case.
  void check_method(cpu::ConvMethod method, DType dtype, const std::vector<ConvCase>& all) {
    cpu_method = method;
    Random random(3);
    for_each_instruction_set([&] {
      if (method == cpu::ConvMethod::kPaired && !can_pair()) return;
      for (const ConvCase& c : all) {
        const std::vector<Fusion> fusions = fusions_for(c.input.c, dtype);
        const Fusion& fusion = fusions[random.below(static_cast<int>(fusions.size()))];
        SCOPED_TRACE(to_string(c) + "; " + test::to_string(fusion));
        check_with_statistics(c, fusion, random);
        check_with_epilogue(c, fusion, random);
        check_gradients(c, fusion, random);
        if (HasFailure()) return;
      }
    });
  }

  static std::vector<ConvCase> winograd_cases() {
    return {{{2, 45, 43, 3}, 5, square(3)},  // several blocks and parts, with remainders
            {{27, 3, 5, 6}, 9, square(3)},   // several pictures in a block
            {{1, 6, 7, 70}, 83, square(3)},  // several panels
            {{1, 4, 5, 261}, 9, square(3)},  // several steps along the depth
            {{1, 75, 91, 3}, 6, square(3, 2)},
            {{5, 6, 9, 40}, 35, square(3, 2)},
            {{1, 9, 8, 8}, 17, {.kernel = {3, 3}}},
            {{1, 5, 6, 17}, 8, {.kernel = {3, 3}, .padding = {2, 1}}}};
  }

  static std::vector<ConvCase> direct_cases() {
    std::vector<ConvCase> all = winograd_cases();

    all.push_back({{1, 59, 61, 7}, 10, square(1)});
    all.push_back({{1, 3, 5, 300}, 270, square(1)});  // several steps along the rows
    Random random(4);
    for (int extra = 0; extra < 8; ++extra) all.push_back(random_case(random));
    return all;
  }
};
INSTANTIATE_TEST_SUITE_P(, CpuConvolution, testing::Values("cpu"),
                         [](const auto& named) { return named.param; });

TEST_P(CpuConvolution, DirectMatchesTheReference) {
  check_method(cpu::ConvMethod::kDirect, DType::kFloat32, direct_cases());
}

TEST_P(CpuConvolution, PairedMatchesTheReference) {
  check_method(cpu::ConvMethod::kPaired, DType::kBFloat16, direct_cases());
}

TEST_P(CpuConvolution, WinogradMatchesTheReference) {
  check_method(cpu::ConvMethod::kWinograd, DType::kFloat32, winograd_cases());
}

TEST_P(CpuConvolution, SiluIsAccurateOverItsWholeRangeAndKeepsNan) {
  Array input({.w = 4001, .c = 1});
  for (int index = 0; index < input.shape.w; ++index) input.values[index] = (index - 2000) / 16.0;
  input.values.back() = NAN;
  const Tensor input_tensor = to_tensor(device(), input);
  const Tensor one = to_tensor(device(), Array({}, 1));
  const Tensor output = Tensor::allocate(device(), input.shape, DType::kFloat32);
  for_each_instruction_set([&] {
    DeviceTest::run_op([&](Binder& bind) {
      return ConvForward{.input = {bind.read(input_tensor)},
                         .weight = bind.read(one),
                         .output = bind.write(output),
                         .epilogue = {.nonlinearity = Nonlinearity::kSilu}};
    });
    const Array actual = to_array(output);
    for (int index = 0; index + 1 < input.shape.w; ++index) {
      const double expected = reference::activate(Nonlinearity::kSilu, input.values[index]);
      ASSERT_NEAR(actual.values[index], expected, 1e-6 * std::abs(expected) + 1e-9);
    }
    EXPECT_TRUE(std::isnan(actual.values.back()));
  });
}

/// All that a forward and a backward launch write, with everything fused.
std::vector<std::vector<double>> train_on_threads(const ConvCase& c, DType dtype,
                                                  cpu::ConvMethod method, int threads) {
  const Device device = Device::cpu(threads);
  const Fusion fusion = fusions_for(c.input.c, dtype)[1];
  Random random(5);
  const ConvOperands operands(device, c, fusion, random);
  const Tensor output = Tensor::allocate(device, operands.output_shape, dtype);
  const Tensor input_gradient = Tensor::allocate(device, c.input, dtype);
  const Tensor weight_gradient = to_tensor(device, Array(operands.weight.shape));
  const Tensor columns =
      to_tensor(device, Array({.w = 12, .c = std::max(c.input.c, c.outputs)}, 1));
  const auto row = [&](int index) { return columns.view().pixel<float>(index); };

  Tape tape(device);
  tape.launch("forward", [&](Binder& bind) {
    ConvForward op{c.geometry, operands.input.bind(bind), bind.read(operands.weight_tensor),
                   bind.write(output)};
    op.batch_norm = {{row(0), columns.view().stride}, row(4), row(5), 1e-3F, row(6), row(7)};
    return ByMethod<ConvForward>{op, method};
  });
  tape.launch("backward", [&](Binder& bind) {
    ConvBackward op{
        c.geometry,          operands.input.bind(bind),    bind.read(operands.weight_tensor),
        {bind.read(output)}, {bind.write(input_gradient)}, bind.write<float>(weight_gradient)};
    op.input_gradient.finishes.push_back({{0, c.input.c}, row(8), row(9), row(10), row(11)});
    return ByMethod<ConvBackward>{op, method};
  });
  run_once(tape);
  return {to_array(output).values, to_array(input_gradient).values,
          to_array(weight_gradient).values, to_array(columns).values};
}

TEST_P(CpuConvolution, BitsDoNotDependOnTheNumberOfThreads) {
  const auto check = [](const ConvCase& c, DType dtype, cpu::ConvMethod method) {
    const auto expected = train_on_threads(c, dtype, method, 1);
    for (const int threads : {2, 3, 16}) {
      EXPECT_TRUE(train_on_threads(c, dtype, method, threads) == expected)
          << to_string(c) << " on " << threads << " threads";
    }
  };
  // Few parts and many channels, so that more threads mean more slices.
  const ConvCase plain{{2, 41, 39, 72}, 70, square(3)};
  const ConvCase strided{{1, 21, 20, 100}, 72, square(3, 2)};
  check(plain, DType::kFloat32, cpu::ConvMethod::kWinograd);
  check(plain, DType::kFloat32, cpu::ConvMethod::kDirect);
  check(strided, DType::kFloat32, cpu::ConvMethod::kDirect);
  if (can_pair()) check(strided, DType::kBFloat16, cpu::ConvMethod::kPaired);
}

}  // namespace
}  // namespace rankfold::test
