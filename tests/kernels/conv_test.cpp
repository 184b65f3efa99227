#include "kernels/conv.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/conv_plan.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cuda/conv.h"
#include "reference/conv.h"
#include "support/devices.h"
#include "support/instruction_sets.h"
#include "support/operands.h"

namespace rankfold::test {
namespace {

struct Case {
  Shape input;
  int outputs;
  ConvGeometry geometry;
};

ConvGeometry square(int side, int stride = 1) { return ConvGeometry::square(side, stride); }

std::vector<Case> cases() {
  return {
      // YOLOv8n's layers, on small pictures.
      {{2, 32, 64, 3}, 16, square(3, 2)},
      {{2, 24, 32, 16}, 32, square(3, 2)},
      {{2, 20, 24, 16}, 16, square(3)},
      {{1, 20, 20, 48}, 32, square(1)},
      {{2, 12, 20, 32}, 32, square(3)},
      {{1, 16, 16, 32}, 64, square(3, 2)},
      {{1, 10, 12, 64}, 64, square(3)},
      {{1, 8, 6, 128}, 256, square(3, 2)},
      {{2, 5, 5, 128}, 128, square(3)},
      {{1, 6, 7, 384}, 256, square(1)},
      {{2, 9, 9, 64}, 10, square(1)},
      {{1, 7, 9, 64}, 80, square(3)},
      // Odd sizes and tile remainders.
      {{1, 1, 5, 1}, 1, square(1)},
      {{19, 1, 1, 24}, 40, square(3)},
      {{1, 13, 37, 5}, 7, square(3)},
      {{2, 11, 9, 20}, 100, square(3, 2)},
      {{1, 7, 19, 100}, 12, square(1)},
      {{1, 15, 15, 3}, 24, square(3)},
      {{2, 9, 10, 16}, 24, square(1, 2)},
      {{1, 9, 11, 8}, 8, square(5)},
      {{1, 17, 18, 3}, 16, square(7, 2)},
      {{1, 9, 8, 8}, 16, {.kernel = {3, 3}}},
      // The two halves of a separable kernel.
      {{2, 10, 9, 24}, 16, {.kernel = {3, 1}, .padding = {1, 0}}},
      {{2, 10, 9, 16}, 24, {.kernel = {1, 3}, .padding = {0, 1}}},
      {{1, 11, 9, 12}, 16, {.kernel = {3, 1}, .stride = {2, 1}, .padding = {1, 0}}},
      {{1, 6, 12, 16}, 12, {.kernel = {1, 3}, .stride = {1, 2}, .padding = {0, 1}}},
  };
}

Case random_case(Random& random) {
  const Extent kernel{1 + random.below(4), 1 + random.below(4)};
  return {.input = {1 + random.below(3), kernel.h + random.below(12), kernel.w + random.below(20),
                    1 + random.below(40)},
          .outputs = 1 + random.below(40),
          .geometry = {.kernel = kernel,
                       .stride = {1 + random.below(2), 1 + random.below(2)},
                       .padding = {random.below(kernel.h), random.below(kernel.w)}}};
}

std::string to_string(const Case& c) {
  const auto& [kernel, stride, padding] = c.geometry;
  return fmt::format("{} to {}, kernel {}x{}, stride {}x{}, padding {}x{}",
                     rankfold::to_string(c.input), c.outputs, kernel.h, kernel.w, stride.h,
                     stride.w, padding.h, padding.w);
}

Array random_column(int channels, Random& random, float low = -1, float high = 1) {
  return random_array({.c = channels}, DType::kFloat32, random, low, high);
}

/// A case's operands, on a device and in float64.
struct Operands {
  Operands(const Device& device, const Case& c, const Fusion& fusion, Random& random)
      : input(device, c.input, fusion, random),
        weight(random_array({c.outputs, c.geometry.kernel.h, c.geometry.kernel.w, c.input.c},
                            fusion.dtype, random)),
        weight_tensor(to_tensor(device, weight, fusion.dtype)),
        output_shape(c.geometry.output_shape(c.input, c.outputs)),
        // bf16 rounds a fused operand on its way to the inner product, and then the result. The
        // worst of thousands of sums is off by about one such rounding for each operand.
        tolerance(tolerance_of(fusion.dtype, fusion.pending.empty() ? 1 : 3)) {}

  RandomActivation input;
  Array weight;
  Tensor weight_tensor;
  Shape output_shape;
  double tolerance;
};

/// An operation that the CPU runs by a given method, rather than by the cheapest.
template <class Op>
struct ByMethod : Op {
  std::optional<cpu::ConvMethod> method;

  cpu::ConvPlan plan(Cpu on) const { return cpu::plan_convolution(*this, on, method); }
  friend size_t scratch_bytes(const ByMethod& op, Cpu on) {
    return cpu::scratch_bytes(op.plan(on), on);
  }
  friend void run(const ByMethod& op, Cpu on) { cpu::run(op, op.plan(on), on); }
};

/// An operation that CUDA runs with a random tiling of a given kernel, where that kernel applies.
template <class Op>
struct ByKernel : Op {
  cuda::ConvKernel kernel;
  Random random;

  std::optional<cuda::ConvTask> task() const {
    const Op& op = *this;
    if constexpr (std::is_same_v<Op, ConvForward>) {
      return cuda::task_of(op);
    } else {
      const cuda::ConvTask own = cuda::task_of(op, kernel.pass);
      const bool applies = own.correlates() == static_cast<bool>(op.input_gradient) &&
                           own.sums_weights() == (op.weight_gradient != nullptr);
      return applies ? std::optional(own) : std::nullopt;
    }
  }

  std::optional<cuda::ConvPlan> plan(Cuda on) const {
    const std::optional<cuda::ConvTask> own = task();
    if (!own) return {};
    on.multiprocessors = 1;  // so that blocks take several turns, even at these sizes
    std::vector<cuda::ConvTiling> tilings = cuda::tilings_for(*own, on);
    std::erase_if(tilings, [&](const auto& tiling) { return tiling.kernel != kernel; });
    if (tilings.empty()) return {};
    return cuda::make_plan(*own, tilings[Random(random).below(static_cast<int>(tilings.size()))]);
  }

  friend size_t scratch_bytes(const ByKernel& op, Cuda on) {
    const std::optional<cuda::ConvPlan> plan = op.plan(on);
    return plan ? cuda::scratch_bytes(op, *plan) : scratch_bytes(static_cast<const Op&>(op), on);
  }
  friend void run(const ByKernel& op, Cuda on) {
    const std::optional<cuda::ConvPlan> plan = op.plan(on);
    plan ? cuda::run(op, *plan, on) : run(static_cast<const Op&>(op), on);
  }
};

class Convolution : public DeviceTest {
 protected:
  std::optional<cpu::ConvMethod> cpu_method;
  std::optional<cuda::ConvKernel> cuda_kernel;
  Random tiling_choice{0};

  template <class Describe>
  void run_op(Describe describe) const {
    if (cuda_kernel) {
      return DeviceTest::run_op([&](Binder& bind) {
        return ByKernel<decltype(describe(bind))>{describe(bind), *cuda_kernel, tiling_choice};
      });
    }
    if (!cpu_method) return DeviceTest::run_op(describe);
    DeviceTest::run_op([&](Binder& bind) {
      return ByMethod<decltype(describe(bind))>{describe(bind), cpu_method};
    });
  }

  /// Calls `check` for each case, precision and kind of fusion, and for some random cases.
  template <class Check>
  void for_each_case(Check check) {
    Random random(1);
    std::vector<Case> all = cases();
    for (int extra = 0; extra < (is_simulated() ? 6 : 30); ++extra) {
      all.push_back(random_case(random));
    }
    for (const Case& c : all) {
      for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
        for (const Fusion& fusion : fusions_for(c.input.c, dtype)) {
          SCOPED_TRACE(to_string(c) + "; " + test::to_string(fusion));
          check(c, fusion, random);
          if (HasFailure()) return;
        }
      }
    }
  }

  void check_with_statistics(const Case& c, const Fusion& fusion, Random& random) {
    const Operands operands(device(), c, fusion, random);
    const GuardedTensor output(device(), operands.output_shape, fusion.dtype, fusion.first_channel);
    const Array gamma = random_column(c.outputs, random, 0.5F, 1.5F);
    const Array beta = random_column(c.outputs, random);
    const Tensor gamma_tensor = to_tensor(device(), gamma);
    const Tensor beta_tensor = to_tensor(device(), beta);
    const GuardedTensor table(device(), Shape{.w = NormTable::kRows + 2, .c = c.outputs},
                              DType::kFloat32, fusion.first_channel);
    constexpr float kEpsilon = 1e-3F;
    run_op([&](Binder& bind) {
      const View rows = bind.write(table.tensor());
      return ConvForward{.geometry = c.geometry,
                         .input = operands.input.bind(bind),
                         .weight = bind.read(operands.weight_tensor),
                         .output = bind.write(output.tensor()),
                         .batch_norm = {.table = {rows.as<float>(), rows.stride},
                                        .gamma = bind.read<float>(gamma_tensor),
                                        .beta = bind.read<float>(beta_tensor),
                                        .epsilon = kEpsilon,
                                        .staged_mean = rows.pixel<float>(4),
                                        .staged_variance = rows.pixel<float>(5)}};
    });
    const Array actual = output.download();
    EXPECT_TRUE(is_close(actual,
                         reference::conv(operands.input.values(), operands.weight, c.geometry),
                         operands.tolerance));

    // Statistics may be those of the values before or after they were rounded for storage.
    const auto [mean, variance] = reference::moments(actual);
    const Array rows = table.download();
    const auto count = static_cast<double>(actual.shape.pixels());
    for (int t = 0; t < c.outputs; ++t) {
      const double size = std::sqrt(variance[t] + mean[t] * mean[t]);
      const double slack = tolerance_of(fusion.dtype);
      const double biased = rows(0, 0, 5, t) * std::max(1.0, count - 1) / count;
      ASSERT_NEAR(rows(0, 0, 4, t), mean[t], slack * size) << "channel " << t;
      ASSERT_NEAR(biased, variance[t], 2 * slack * size * size) << "channel " << t;
      const double inverse_deviation = 1 / std::sqrt(biased + kEpsilon);
      const double scale = gamma.values[t] * inverse_deviation;
      ASSERT_NEAR(rows(0, 0, 0, t), scale, 1e-5 * scale);
      ASSERT_NEAR(rows(0, 0, 1, t), beta.values[t] - scale * rows(0, 0, 4, t),
                  1e-5 * (1 + scale * size));
      ASSERT_EQ(rows(0, 0, 2, t), rows(0, 0, 4, t));
      ASSERT_NEAR(rows(0, 0, 3, t), inverse_deviation, 1e-5 * inverse_deviation);
    }
  }

  void check_with_epilogue(const Case& c, const Fusion& fusion, Random& random) {
    const Operands operands(device(), c, fusion, random);
    const GuardedTensor output(device(), operands.output_shape, fusion.dtype, fusion.first_channel);
    const bool scales = random.chance(0.7F);
    const bool shifts = random.chance(0.7F);
    const bool adds = random.chance(0.5F);
    const auto nonlinearity = static_cast<Nonlinearity>(random.below(3));
    const Array scale =
        scales ? random_column(c.outputs, random, 0.5F, 1) : Array({.c = c.outputs}, 1);
    const Array shift = shifts ? random_column(c.outputs, random) : Array({.c = c.outputs});
    const Array residual = adds ? random_array(operands.output_shape, fusion.dtype, random)
                                : Array(operands.output_shape);
    const Tensor scale_tensor = scales ? to_tensor(device(), scale) : Tensor();
    const Tensor shift_tensor = shifts ? to_tensor(device(), shift) : Tensor();
    const Tensor residual_tensor =
        adds ? GuardedTensor(device(), residual, fusion.dtype, fusion.first_channel).tensor()
             : Tensor();
    run_op([&](Binder& bind) {
      return ConvForward{.geometry = c.geometry,
                         .input = operands.input.bind(bind),
                         .weight = bind.read(operands.weight_tensor),
                         .output = bind.write(output.tensor()),
                         .epilogue = {.scale = bind.read<float>(scale_tensor),
                                      .shift = bind.read<float>(shift_tensor),
                                      .nonlinearity = nonlinearity,
                                      .residual = bind.read(residual_tensor)}};
    });
    Array expected = reference::conv(operands.input.values(), operands.weight, c.geometry);
    for (size_t index = 0; index < expected.values.size(); ++index) {
      const size_t t = index % c.outputs;
      const double z = scale.values[t] * expected.values[index] + shift.values[t];
      expected.values[index] = reference::activate(nonlinearity, z) + residual.values[index];
    }
    // An activation shrinks the typical value, but not the errors of those that it passes.
    EXPECT_TRUE(is_close(output.download(), expected, 2 * operands.tolerance));
  }

  void check_gradients(const Case& c, const Fusion& fusion, Random& random) {
    const Operands operands(device(), c, fusion, random);
    const bool is_normalised = !fusion.pending.empty();
    // In bf16, values so coarse that their raw gradient needs no rounding. Strides give pixels sums
    // of unequal length, so that rounding's error would have no bound in the typical value.
    const auto draw = [&](Shape shape, double steps) {
      Array array = random_array(shape, fusion.dtype, random);
      if (fusion.dtype == DType::kFloat32) return array;
      for (double& value : array.values) value = std::round(value * steps) / steps;
      return array;
    };
    const Array dz = draw(operands.output_shape, 16);
    const Array raw = draw(operands.output_shape, 16);
    const Array factors = draw({.w = 3, .c = c.outputs}, 4);
    const GuardedTensor dz_tensor(device(), dz, fusion.dtype, fusion.first_channel);
    const GuardedTensor raw_tensor(device(), raw, fusion.dtype, fusion.first_channel);
    const Tensor factors_tensor = to_tensor(device(), factors);

    Array output_gradient = dz;
    for (size_t index = 0; is_normalised && index < dz.values.size(); ++index) {
      const int t = static_cast<int>(index % c.outputs);
      output_gradient.values[index] = factors(0, 0, 0, t) * dz.values[index] +
                                      factors(0, 0, 1, t) * raw.values[index] + factors(0, 0, 2, t);
    }
    auto expected = reference::conv_backward(operands.input.values(), operands.weight,
                                             output_gradient, c.geometry);
    const Array earlier = random_array(operands.weight.shape, DType::kFloat32, random);
    std::ranges::transform(expected.weight.values, earlier.values, expected.weight.values.begin(),
                           std::plus{});

    for (const bool together : {true, false}) {
      SCOPED_TRACE(together ? "both gradients in one launch" : "a launch for each gradient");
      const CheckedSink sink(device(), operands.input, fusion, random);
      const Tensor weight_gradient = to_tensor(device(), earlier);
      const auto launch = [&](bool for_input, bool for_weight) {
        run_op([&](Binder& bind) {
          ConvBackward op{.geometry = c.geometry,
                          .input = operands.input.bind(bind),
                          .weight = bind.read(operands.weight_tensor),
                          .output_gradient = {.gradient = bind.read(dz_tensor.tensor())}};
          if (is_normalised) {
            const View rows = bind.read(factors_tensor);
            op.output_gradient = {op.output_gradient.gradient, bind.read(raw_tensor.tensor()),
                                  rows.pixel<float>(0), rows.pixel<float>(1), rows.pixel<float>(2)};
          }
          if (for_input) op.input_gradient = sink.bind(bind);
          if (for_weight) op.weight_gradient = bind.write<float>(weight_gradient);
          return op;
        });
      };
      launch(true, together);
      if (!together) launch(false, true);
      sink.expect_received(expected.input, operands.tolerance);
      EXPECT_TRUE(is_close(to_array(weight_gradient), expected.weight, operands.tolerance))
          << "weight gradient";
    }
  }
};
RANKFOLD_TEST_ON_EACH_DEVICE(Convolution);

TEST_P(Convolution, ForwardWithStatisticsMatchesTheReference) {
  for_each_case([&](auto&&... arguments) { check_with_statistics(arguments...); });
}

TEST_P(Convolution, ForwardWithAnEpilogueMatchesTheReference) {
  for_each_case([&](auto&&... arguments) { check_with_epilogue(arguments...); });
}

TEST_P(Convolution, GradientsMatchTheReference) {
  for_each_case([&](auto&&... arguments) { check_gradients(arguments...); });
}

/// The dot product of pairs is emulated on every instruction set but AVX-512.
bool can_pair() { return cpu::vector_unit().lanes < 16 || cpu::vector_unit().multiplies_pairs; }

class CpuConvolution : public Convolution {
 protected:
  /// Checks everything, on each instruction set, with one fusion for each case.
  void check_method(cpu::ConvMethod method, DType dtype, const std::vector<Case>& all) {
    cpu_method = method;
    Random random(3);
    for_each_instruction_set([&] {
      if (method == cpu::ConvMethod::kPaired && !can_pair()) return;
      for (const Case& c : all) {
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

  static std::vector<Case> winograd_cases() {
    return {{{2, 45, 43, 3}, 5, square(3)},  // several blocks and parts, with remainders
            {{27, 3, 5, 6}, 9, square(3)},   // several pictures in a block
            {{1, 6, 7, 70}, 83, square(3)},  // several panels
            {{1, 4, 5, 261}, 9, square(3)},  // several steps along the depth
            {{1, 9, 8, 8}, 17, {.kernel = {3, 3}}},
            {{1, 5, 6, 17}, 8, {.kernel = {3, 3}, .padding = {2, 1}}}};
  }

  static std::vector<Case> direct_cases() {
    std::vector<Case> all = winograd_cases();
    all.push_back({{1, 75, 91, 3}, 6, square(3, 2)});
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
    run_op([&](Binder& bind) {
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
std::vector<std::vector<double>> train_on_threads(const Case& c, DType dtype,
                                                  cpu::ConvMethod method, int threads) {
  const Device device = Device::cpu(threads);
  const Fusion fusion = fusions_for(c.input.c, dtype)[1];
  Random random(5);
  const Operands operands(device, c, fusion, random);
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
  const auto check = [](const Case& c, DType dtype, cpu::ConvMethod method) {
    const auto expected = train_on_threads(c, dtype, method, 1);
    for (const int threads : {2, 3, 16}) {
      EXPECT_TRUE(train_on_threads(c, dtype, method, threads) == expected)
          << to_string(c) << " on " << threads << " threads";
    }
  };
  // Few parts and many channels, so that more threads mean more slices.
  const Case plain{{2, 41, 39, 72}, 70, square(3)};
  const Case strided{{1, 21, 20, 100}, 72, square(3, 2)};
  check(plain, DType::kFloat32, cpu::ConvMethod::kWinograd);
  check(plain, DType::kFloat32, cpu::ConvMethod::kDirect);
  check(strided, DType::kFloat32, cpu::ConvMethod::kDirect);
  if (can_pair()) check(strided, DType::kBFloat16, cpu::ConvMethod::kPaired);
}

class TiledConvolution : public Convolution {};
INSTANTIATE_TEST_SUITE_P(, TiledConvolution, testing::Values("cuda"),
                         [](const auto& named) { return named.param; });

TEST_P(TiledConvolution, EachKernelMatchesTheReferenceWithRandomTilings) {
  const Case stem{{2, 26, 36, 3}, 16, square(3, 2)};
  const std::vector<Case> all{{{2, 26, 20, 16}, 32, square(3, 2)},
                              {{3, 17, 21, 16}, 30, square(3)},
                              {{2, 15, 18, 32}, 64, square(3, 2)},
                              {{2, 19, 23, 96}, 64, square(1)},
                              {{5, 6, 6, 60}, 72, square(3)}};
  Random random(4);
  for (const cuda::ConvKernel& kernel : cuda::kConvKernels) {
    cuda_kernel = kernel;
    for (int draw = 0; draw < (is_simulated() ? 3 : 20); ++draw) {
      const bool is_stem = draw == 0 && (kernel.pass == cuda::ConvPass::kForward ||
                                         kernel.pass == cuda::ConvPass::kWeightGradient);
      const Case& c = is_stem ? stem : all[random.below(static_cast<int>(all.size()))];
      const Fusion fusion = fusions_for(c.input.c, kernel.dtype)[is_stem ? 0 : random.below(4)];
      tiling_choice = Random(random.bits());
      SCOPED_TRACE(fmt::format("kernel {}, draw {}: {}; {}", &kernel - cuda::kConvKernels, draw,
                               to_string(c), test::to_string(fusion)));
      if (kernel.pass == cuda::ConvPass::kForward) {
        check_with_statistics(c, fusion, random);
        check_with_epilogue(c, fusion, random);
      } else {
        check_gradients(c, fusion, random);
      }
      if (HasFailure()) return;
    }
  }
}

double dot(const Array& a, const Array& b) {
  return std::inner_product(a.values.begin(), a.values.end(), b.values.begin(), 0.0);
}

TEST(ReferenceGradients, OfConvolutionNormAndActivationMatchFiniteDifferences) {
  Random random(2);
  for (const bool depthwise : {false, true}) {
    for (const ConvGeometry& geometry : {square(1), square(3), square(3, 2)}) {
      const Array input = random_array({2, 5, 4, 3}, DType::kFloat32, random);
      const Array weight = random_array(
          {3, geometry.kernel.h, geometry.kernel.w, depthwise ? 1 : 3}, DType::kFloat32, random);
      const reference::Norm norm{random_column(3, random), random_column(3, random),
                                 depthwise ? Nonlinearity::kRelu : Nonlinearity::kSilu};
      const Array raw = reference::conv(input, weight, geometry, depthwise);
      const Array probe = random_array(raw.shape, DType::kFloat32, random);
      const auto objective = [&](const Array& x, const Array& w, const Array& gamma,
                                 const Array& beta) {
        return dot(probe, reference::batch_norm(reference::conv(x, w, geometry, depthwise),
                                                {gamma, beta, norm.nonlinearity}));
      };

      const auto of_norm = reference::batch_norm_backward(raw, norm, probe);
      const auto of_conv =
          reference::conv_backward(input, weight, of_norm.raw, geometry, depthwise);
      const std::vector<Array> point{input, weight, norm.gamma, norm.beta};
      const std::vector<Array> analytic{of_conv.input, of_conv.weight, of_norm.gamma, of_norm.beta};
      for (size_t argument = 0; argument < point.size(); ++argument) {
        const auto along = [&](const Array& moved) {
          std::vector<Array> at = point;
          at[argument] = moved;
          return objective(at[0], at[1], at[2], at[3]);
        };
        EXPECT_TRUE(is_close(analytic[argument], numerical_gradient(along, point[argument]), 1e-5));
      }
    }
  }
}

}  // namespace
}  // namespace rankfold::test
