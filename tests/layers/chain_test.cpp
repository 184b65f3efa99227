// Factorised convolutions, link by link and rebuilt.
#include "layers/conv.h"
#include "layers/dense_kernels.h"
#include "layers/gradient.h"
#include "layers/pass.h"
#include "support/devices.h"
#include "support/modules.h"

namespace rankfold::test {
namespace {

constexpr Shape kInput{2, 9, 10, 12};
constexpr int kOutputs = 20;

Link random_link(Shape shape, ConvGeometry geometry, bool depthwise, Random& random) {
  const Array weight = random_array(shape, DType::kBFloat16, random, -0.5F, 0.5F);
  return {geometry,
          depthwise,
          {.shape = shape, .values = {weight.values.begin(), weight.values.end()}}};
}

/// Tucker-2, Tucker-2 without its first link, CP, and CP within Tucker-2.
std::vector<std::vector<Link>> chains(const ConvGeometry& geometry, Random& random) {
  const auto mix = [&](int outputs, int inputs) {
    return random_link({outputs, 1, 1, inputs}, {}, false, random);
  };
  const auto core = [&](int outputs, int inputs) {
    return random_link({outputs, 3, 3, inputs}, geometry, inputs == 1, random);
  };
  return {{mix(8, kInput.c), core(7, 8), mix(kOutputs, 7)},
          {core(8, kInput.c), mix(kOutputs, 8)},
          {mix(17, kInput.c), core(17, 1), mix(kOutputs, 17)},
          {mix(6, kInput.c), mix(16, 6), core(16, 1), mix(9, 16), mix(kOutputs, 9)}};
}

reference::Value apply_links(reference::Graph& graph, const Conv& conv,
                             const reference::NamedValues& leaves, reference::Value value) {
  for (const Link& link : conv.links()) {
    value = graph.conv(value, leaves.at(link.weight.name), link.geometry, link.depthwise);
  }
  return value;
}

ConvSpec spec_with(const ConvGeometry& geometry) {
  return {kInput.c, kOutputs, geometry, Nonlinearity::kSilu, "conv", "bn"};
}

class Chains : public DeviceTest {
 protected:
  void check(Conv& conv, ChainMode mode, DType dtype, Random& random) {
    // In bf16, each link and each gradient adds a rounding.
    const double tolerance = dtype == DType::kFloat32 ? 2e-5 : 2e-2;
    const Weights weights(conv, device(), dtype);
    const Tensor gradients = weights.make_flat();
    const reference::NamedValues leaves = leaves_of(conv);
    const reference::Value input = reference::leaf(random_array(kInput, dtype, random));
    reference::Graph graph;
    const reference::Value expected =
        graph.batch_norm(apply_links(graph, conv, leaves, input), leaves.at("bn.weight"),
                         leaves.at("bn.bias"), Nonlinearity::kSilu);
    expected->gradient = random_array(expected->value.shape, dtype, random);
    graph.backward();

    const Activation ours{.raw = to_input(device(), input->value, dtype),
                          .gradient = to_input(device(), Array(kInput), dtype)};
    Tape tape(device());
    Pass pass = Pass::training(tape, weights, gradients, mode);
    const Activation output = conv(pass, ours);
    const Tensor kept = keep(tape, output);
    pass_gradient(tape, to_input(device(), expected->gradient, dtype), output);
    tape.backward();
    run_once(tape);

    EXPECT_LT(relative_error(to_array(kept), expected->value), tolerance);
    EXPECT_LT(relative_error(to_array(ours.gradient), input->gradient), tolerance);
    for (const Parameter* parameter : conv.parameters()) {
      if (parameter->role != Role::kStatistic) {
        EXPECT_LT(relative_error(to_array(weights.part(gradients, *parameter)),
                                 leaves.at(parameter->name)->gradient),
                  tolerance)
            << parameter->name;
      }
    }
    EXPECT_LT(relative_error(infer(conv, gradients, weights, ours.raw, mode), expected->value),
              tolerance);
  }

  /// With the batch's statistics as the running ones, inference computes what training did.
  Array infer(Conv& conv, const Tensor& staged, const Weights& weights, const Tensor& input,
              ChainMode mode) {
    const double pixels = conv.spec().geometry.output_shape(kInput, 1).pixels();
    for (Parameter* parameter : conv.parameters()) {
      if (parameter->role != Role::kStatistic) continue;
      parameter->values = weights.part(staged, *parameter).download();
      if (parameter->name != "bn.running_var") continue;
      for (float& variance : parameter->values) variance *= (pixels - 1) / pixels;
    }
    weights.copy_from_module();
    Tape tape(device());
    Tape preparation(device());
    Pass pass = Pass::inference(tape, preparation, weights, mode);
    const Tensor output = keep(tape, conv(pass, {.raw = input}));
    run_once(preparation);
    run_once(tape);
    return to_array(output);
  }
};
RANKFOLD_TEST_ON_EACH_DEVICE(Chains);

TEST_P(Chains, BothModesMatchTheReferenceInTrainingAndInference) {
  Random random(3);
  for (const ConvGeometry& geometry : {ConvGeometry::square(3), ConvGeometry::square(3, 2)}) {
    for (const std::vector<Link>& links : chains(geometry, random)) {
      Conv conv(spec_with(geometry), random);
      conv.set_links("test", links);
      vary_norms(conv, random);
      for (const ChainMode mode : {ChainMode::kLinks, ChainMode::kRebuilt}) {
        for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
          SCOPED_TRACE(testing::Message() << links.size() << " links, stride " << geometry.stride.h
                                          << ", " << name_of(mode) << ", " << name_of(dtype));
          check(conv, mode, dtype, random);
        }
      }
    }
  }
}

TEST_P(Chains, FrobeniusDecayFollowsTheGradientOfTheDenseNorm) {
  Random random(4);
  const ConvGeometry geometry = ConvGeometry::square(3);
  // The response to one impulse on each input channel is the dense kernel.
  Array impulses({kInput.c, 3, 3, kInput.c});
  for (int c = 0; c < kInput.c; ++c) impulses(c, 1, 1, c) = 1;

  for (const std::vector<Link>& links : chains(geometry, random)) {
    Conv conv(spec_with(geometry), random);
    conv.set_links("test", links);
    const reference::NamedValues leaves = leaves_of(conv);
    reference::Graph graph;
    const reference::Value kernel = apply_links(graph, conv, leaves, reference::leaf(impulses));
    kernel->gradient = kernel->value;
    graph.backward();

    const Weights weights(conv, device(), DType::kBFloat16);
    Tape tape(device());
    const Tensor direction = frobenius_decay_direction(tape, weights);
    run_once(tape);
    run_once(tape);  // it must overwrite, not add
    for (const Link& link : conv.links()) {
      EXPECT_TRUE(is_close(to_array(weights.part(direction, link.weight)),
                           leaves.at(link.weight.name)->gradient, tolerance_of(DType::kFloat32)));
    }
  }
}

TEST(Conv, RefusesLinksOfAnotherShape) {
  Random random(5);
  Conv conv(spec_with(ConvGeometry::square(3)), random);
  std::vector<Link> links = chains(ConvGeometry::square(3), random).front();
  EXPECT_TRUE(conv.can_take(links));
  EXPECT_FALSE(conv.can_take(chains(ConvGeometry::square(3, 2), random).front()));
  links.pop_back();
  EXPECT_THROW(conv.set_links("test", links), std::invalid_argument);
}

}  // namespace
}  // namespace rankfold::test
