// cuDNN against the reference, as an oracle for the hand-written kernels, and when it is chosen.
#if RANKFOLD_CUDA

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <map>

#include "core/error.h"
#include "kernels/cuda/cudnn_plan.h"
#include "kernels/cuda/library_conv.h"
#include "models/yolov8.h"
#include "support/convolution.h"

namespace rankfold::test {
namespace {

using cuda::ConvPass;

constexpr const char* kVariable = "RANKFOLD_CUDNN";

/// VGG16's sixth layer at batch 64.
const ConvProblem kWide{square(3), {64, 8, 8, 256}, 256, DType::kBFloat16};

/// A layer on packed tensors, which cuDNN reads and writes in place. Guarded ones never are.
class PackedLayer {
 public:
  using Results = std::map<std::string, Array>;

  PackedLayer(const Device& device, const ConvCase& c, DType dtype, Random& random)
      : device_(device), geometry_(c.geometry) {
    const auto draw = [&](Shape shape, DType type, float low = -1, float high = 1) {
      return to_tensor(device, random_array(shape, type, random, low, high), type);
    };
    input_ = draw(c.input, dtype, -1, 2);
    weight_ = draw({c.outputs, geometry_.kernel.h, geometry_.kernel.w, c.input.c}, dtype);
    dz_ = draw(geometry_.output_shape(c.input, c.outputs), dtype);
    raw_ = draw(dz_.shape(), dtype);
    norm_ = draw({.w = NormTable::kRows, .c = c.input.c}, DType::kFloat32, 0.5F, 1.5F);
    factors_ = draw({.w = 3, .c = c.outputs}, DType::kFloat32);
  }

  /// Of inference, a training pass and both gradients, bare or with their neighbours fused in.
  Results results(bool fused) const {
    const Tensor inferred = zeros_like(dz_);
    const Tensor trained = zeros_like(dz_);
    const Tensor input_gradient = zeros_like(input_);
    const Tensor weight_gradient = floats(weight_.shape());
    const Tensor table = floats({.w = NormTable::kRows, .c = dz_.shape().c});
    const Tensor mean = floats({.c = dz_.shape().c});
    const Tensor variance = floats(mean.shape());
    const Tensor coefficients = floats({.w = 2, .c = input_.shape().c});
    const Tensor norm_gradients = floats(coefficients.shape());

    Tape tape(device_);
    tape.launch("infer", [&](Binder& bind) {
      ConvForward op{geometry_, {bind.read(input_)}, bind.read(weight_), bind.write(inferred)};
      if (fused) op.epilogue = {row(bind, 0), row(bind, 1), Nonlinearity::kSilu, bind.read(raw_)};
      return op;
    });
    tape.launch("train", [&](Binder& bind) {
      return ConvForward{.geometry = geometry_,
                         .input = input(bind, fused),
                         .weight = bind.read(weight_),
                         .output = bind.write(trained),
                         .batch_norm = {{bind.write<float>(table), table.view().stride},
                                        row(bind, 0),
                                        row(bind, 1),
                                        1e-3F,
                                        bind.write<float>(mean),
                                        bind.write<float>(variance)}};
    });
    tape.launch("gradients", [&](Binder& bind) {
      ConvBackward op{
          geometry_,        input(bind, fused),           bind.read(weight_),
          {bind.read(dz_)}, {bind.write(input_gradient)}, bind.write<float>(weight_gradient)};
      if (!fused) return op;
      op.output_gradient = {bind.read(dz_), bind.read(raw_), row(bind, 0), row(bind, 1),
                            row(bind, 2)};
      const View first = bind.write(coefficients);
      const View second = bind.write(norm_gradients);
      op.input_gradient.finishes.push_back({{0, input_.shape().c},
                                            first.pixel<float>(0),
                                            first.pixel<float>(1),
                                            second.pixel<float>(0),
                                            second.pixel<float>(1)});
      return op;
    });
    run_once(tape);
    return {{"inferred", to_array(inferred)},
            {"trained", to_array(trained)},
            {"mean", to_array(mean)},
            {"variance", to_array(variance)},
            {"input gradient", to_array(input_gradient)},
            {"weight gradient", to_array(weight_gradient)},
            {"coefficients", to_array(coefficients)},
            {"norm gradients", to_array(norm_gradients)}};
  }

 private:
  Tensor floats(Shape shape) const { return Tensor::allocate(device_, shape, DType::kFloat32); }
  Tensor zeros_like(const Tensor& other) const {
    return Tensor::allocate(device_, other.shape(), other.dtype());
  }

  const float* row(Binder& bind, int index) const {
    return bind.read(factors_).pixel<float>(index);
  }

  ActivationView input(Binder& bind, bool is_pending) const {
    if (!is_pending) return {bind.read(input_)};
    const View rows = bind.read(norm_);
    ActivationView view{bind.read(input_), {rows.as<float>(), rows.stride}, Nonlinearity::kSilu};
    view.pending.push_back({0, input_.shape().c});
    return view;
  }

  Device device_;
  ConvGeometry geometry_;
  Tensor input_, weight_, dz_, raw_, norm_, factors_;
};

class CudnnConvolution : public ConvolutionTest {
 protected:
  void SetUp() override {
    if (const char* outer = std::getenv(kVariable)) outer_wish_ = outer;
    ConvolutionTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    const std::string obstacle = cuda::cudnn::obstacle();
    if (!obstacle.empty() && !is_simulated()) GTEST_SKIP() << "no cuDNN: " << obstacle;
    ASSERT_EQ(obstacle, "");
    wish("always");
  }

  void TearDown() override { wish(outer_wish_.c_str()); }

  static void wish(const char* value) { setenv(kVariable, value, 1); }

  Cuda on() const { return std::get<Cuda>(device().driver().backend()); }

  /// Calls `check` for the cases and types that cuDNN takes. A real one may lack some engines.
  template <class Check>
  void for_each_taken(const std::vector<ConvCase>& cases, Check check) {
    size_t taken = 0;
    for (const ConvCase& c : cases) {
      for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
        const std::string name = to_string(c) + ", " + name_of(dtype);
        const ConvProblem problem{c.geometry, c.input, c.outputs, dtype};
        wish("always");
        if (!chooses_cudnn(problem, ConvPass::kForward, on()) ||
            !chooses_cudnn(problem, ConvPass::kBothGradients, on())) {
          fmt::print("cuDNN has no suitable engine for {}\n", name);
          continue;
        }
        SCOPED_TRACE(name);
        ++taken;
        check(c, dtype);
        if (HasFailure()) return;
      }
    }
    EXPECT_GE(taken, (is_simulated() ? 2 : 1) * cases.size());
  }

  template <class Check>
  void for_each_small_case(Check check) {
    Random random(5);
    std::vector<ConvCase> cases = conv_cases();
    for (int extra = 0; extra < 4; ++extra) cases.push_back(random_case(random));
    for_each_taken(cases, [&](const ConvCase& c, DType dtype) {
      for (const Fusion& fusion : fusions_for(c.input.c, dtype)) {
        SCOPED_TRACE(test::to_string(fusion));
        check(c, fusion, random);
      }
    });
  }

 private:
  std::string outer_wish_;
};
INSTANTIATE_TEST_SUITE_P(, CudnnConvolution, testing::Values("cuda"),
                         [](const auto& named) { return named.param; });

TEST_P(CudnnConvolution, ForwardWithStatisticsMatchesTheReference) {
  for_each_small_case([&](auto&&... arguments) { check_with_statistics(arguments...); });
}

TEST_P(CudnnConvolution, ForwardWithAnEpilogueMatchesTheReference) {
  for_each_small_case([&](auto&&... arguments) { check_with_epilogue(arguments...); });
}

TEST_P(CudnnConvolution, GradientsMatchTheReference) {
  for_each_small_case([&](auto&&... arguments) { check_gradients(arguments...); });
}

/// Layers of YOLOv8n at 640 pixels and of VGG16 at 32.
std::vector<ConvCase> real_layers() {
  std::vector<ConvCase> layers{
      {{2, 640, 640, 3}, 16, square(3, 2)},  {{2, 320, 320, 16}, 32, square(3, 2)},
      {{4, 160, 160, 16}, 16, square(3)},    {{2, 160, 160, 48}, 32, square(1)},
      {{4, 80, 80, 64}, 64, square(3)},      {{4, 80, 80, 64}, 10, square(1)},
      {{8, 40, 40, 128}, 256, square(3, 2)}, {{16, 20, 20, 384}, 256, square(1)},
      {{32, 32, 32, 64}, 64, square(3)},     {{64, 8, 8, 256}, 256, square(3)},
      {{64, 2, 2, 512}, 512, square(3)}};
  if (!is_simulated()) return layers;
  std::erase_if(layers, [](const ConvCase& c) { return c.outputs > 256; });
  for (ConvCase& c : layers) {
    c.input.n = 1;
    c.input.h = c.input.w = std::max(4, c.input.h / 16);
  }
  return layers;
}

TEST_P(CudnnConvolution, HandWrittenKernelsAgreeWithItOnRealLayers) {
  Random random(6);
  for_each_taken(real_layers(), [&](const ConvCase& c, DType dtype) {
    const PackedLayer layer(device(), c, dtype, random);
    for (const bool fused : {false, true}) {
      wish("always");
      const PackedLayer::Results expected = layer.results(fused);
      wish("never");
      // Each side is as far from the truth as `ConvOperands` allows, and the error of an fp32 sum
      // over all pixels grows as a random walk does.
      const double tolerance = 2 * (tolerance_of(dtype, fused ? 3 : 1) +
                                    0x1p-24 * std::sqrt(static_cast<double>(c.input.pixels())));
      for (const auto& [name, actual] : layer.results(fused)) {
        EXPECT_TRUE(is_close(actual, expected.at(name), tolerance))
            << name << (fused ? ", fused" : ", bare");
      }
    }
  });
}

TEST_P(CudnnConvolution, RunsWhenAskedToAndRepeatsItsBits) {
  Random random(7);
  for_each_taken({{{2, 9, 11, 40}, 24, square(3)}}, [&](const ConvCase& c, DType dtype) {
    const PackedLayer layer(device(), c, dtype, random);
    const PackedLayer::Results first = layer.results(true);
    for (const auto& [name, again] : layer.results(true)) {
      EXPECT_EQ(again.values, first.at(name).values) << name;
    }
    // The simulator's cuDNN sums in an order of its own, which shows in fp32.
    if (!is_simulated() || dtype != DType::kFloat32) return;
    wish("never");
    for (const auto& [name, by_hand] : layer.results(true)) {
      EXPECT_NE(by_hand.values, first.at(name).values) << name;
    }
  });
}

TEST_P(CudnnConvolution, IsChosenForWideLayersUnlessOverridden) {
  const ConvProblem thin{square(3), {2, 20, 20, 32}, 32, DType::kBFloat16};
  for (const ConvPass pass : {ConvPass::kForward, ConvPass::kBothGradients}) {
    for (const auto& [value, for_thin, for_wide] :
         {std::tuple{"", false, true}, {"always", true, true}, {"never", false, false}}) {
      wish(value);
      EXPECT_EQ(chooses_cudnn(thin, pass, on()), for_thin) << value;
      EXPECT_EQ(chooses_cudnn(kWide, pass, on()), for_wide) << value;
      EXPECT_TRUE(!for_wide || fuses_gradients(kWide, on())) << value;
    }
  }
  wish("sometimes");
  EXPECT_THAT([&] { fuses_gradients(thin, on()); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("always or never")));
}

TEST(WideLayers, NeedBf16ChannelsTapsAndPixels) {
  EXPECT_TRUE(cuda::is_wide(kWide));
  EXPECT_FALSE(cuda::is_wide({square(3), {64, 8, 8, 256}, 256, DType::kFloat32}));
  EXPECT_FALSE(cuda::is_wide({square(3), {512, 8, 8, 128}, 256, DType::kBFloat16}));
  EXPECT_FALSE(cuda::is_wide({square(3), {512, 8, 8, 256}, 128, DType::kBFloat16}));
  EXPECT_FALSE(cuda::is_wide({square(1), {512, 8, 8, 256}, 256, DType::kBFloat16}));
  EXPECT_FALSE(cuda::is_wide({square(3), {1, 8, 8, 256}, 256, DType::kBFloat16}));
}

TEST(WideLayers, DoNotOccurInYoloV8n) {
  YoloV8 net(YoloV8Config::named("yolov8n", 80), Random(0));
  const std::vector<ConvUse> uses = convolutions_of(net, {128, 640, 640, 3});
  ASSERT_FALSE(uses.empty());
  for (ConvUse use : uses) {
    use.problem.dtype = DType::kBFloat16;
    EXPECT_FALSE(cuda::is_wide(use.problem)) << rankfold::to_string(use.problem.input);
  }
}

}  // namespace
}  // namespace rankfold::test

#endif
