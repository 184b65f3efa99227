#include "support/convolution.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "kernels/cuda/conv.h"
#include "reference/conv.h"

namespace rankfold::test {
namespace {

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

}  // namespace

std::vector<ConvCase> conv_cases() {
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
      // Linear layers.
      {{37, 1, 1, 512}, 10, square(1)},
      {{5, 1, 1, 104}, 100, square(1)},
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

ConvCase random_case(Random& random) {
  const Extent kernel{1 + random.below(4), 1 + random.below(4)};
  return {.input = {1 + random.below(3), kernel.h + random.below(12), kernel.w + random.below(20),
                    1 + random.below(40)},
          .outputs = 1 + random.below(40),
          .geometry = {.kernel = kernel,
                       .stride = {1 + random.below(2), 1 + random.below(2)},
                       .padding = {random.below(kernel.h), random.below(kernel.w)}}};
}

std::string to_string(const ConvCase& c) {
  const auto& [kernel, stride, padding] = c.geometry;
  return fmt::format("{} to {}, kernel {}x{}, stride {}x{}, padding {}x{}",
                     rankfold::to_string(c.input), c.outputs, kernel.h, kernel.w, stride.h,
                     stride.w, padding.h, padding.w);
}

Array random_column(int channels, Random& random, float low, float high) {
  return random_array({.c = channels}, DType::kFloat32, random, low, high);
}

template <class Describe>
void ConvolutionTest::run_op(Describe describe) const {
  if (cuda_kernel) {
    return DeviceTest::run_op([&](Binder& bind) {
      return ByKernel<decltype(describe(bind))>{describe(bind), *cuda_kernel, tiling_choice};
    });
  }
  if (!cpu_method) return DeviceTest::run_op(describe);
  DeviceTest::run_op(
      [&](Binder& bind) { return ByMethod<decltype(describe(bind))>{describe(bind), cpu_method}; });
}

void ConvolutionTest::check_with_statistics(const ConvCase& c, const Fusion& fusion,
                                            Random& random) {
  const ConvOperands operands(device(), c, fusion, random);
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

void ConvolutionTest::check_with_epilogue(const ConvCase& c, const Fusion& fusion, Random& random) {
  const ConvOperands operands(device(), c, fusion, random);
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

void ConvolutionTest::check_gradients(const ConvCase& c, const Fusion& fusion, Random& random) {
  const ConvOperands operands(device(), c, fusion, random);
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
    Array added = to_array(weight_gradient);
    std::ranges::transform(added.values, earlier.values, added.values.begin(), std::minus{});
    EXPECT_TRUE(is_close(added, expected.weight, operands.tolerance)) << "weight gradient";
  }
}

}  // namespace rankfold::test
