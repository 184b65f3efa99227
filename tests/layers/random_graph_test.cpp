// Random networks of convolutions, norms, slices, concatenations, sums and pools, whose fused and
// planned gradients must equal those of a reference that copies everything.
#include <fmt/core.h>

#include "layers/conv.h"
#include "layers/gradient.h"
#include "layers/ops.h"
#include "layers/pass.h"
#include "support/devices.h"
#include "support/modules.h"

namespace rankfold::test {
namespace {

constexpr Shape kInput{2, 6, 5, 3};

/// The same network on both sides.
struct Twins {
  Pass& pass;
  reference::Graph& graph;
  const reference::NamedValues& leaves;
  std::vector<Activation> ours;
  std::vector<reference::Value> theirs;

  void push(Activation our, reference::Value their) {
    ours.push_back(std::move(our));
    theirs.push_back(std::move(their));
  }
};

class RandomNet : public Module {
 public:
  explicit RandomNet(Random& random) {
    add_conv(0, random);
    while (widths_.size() < 16) {
      const int kind = random.below(9);
      const int input = pick(random);
      if (kind < 3) add_conv(input, random);
      if (kind == 3) add_slice(input, random);
      if (kind == 4 || kind == 5) add_concat(random);
      if (kind == 6)
        add_sum(input, pick(random),
                random.chance(0.5F) ? Nonlinearity::kSilu : Nonlinearity::kNone);
      if (kind == 7) add_pool(input, random.chance(0.5F));
      if (kind == 8) add_norm(input);
    }
  }

  void record(Twins& twins) const {
    for (const auto& step : steps_) step(twins);
  }

 private:
  /// Any value but the input, and more often a recent one.
  int pick(Random& random) const {
    const int count = static_cast<int>(widths_.size()) - 1;
    return 1 + std::max(random.below(count), random.below(count));
  }

  void push(int width, std::function<void(Twins&)> step) {
    widths_.push_back(width);
    steps_.push_back(std::move(step));
  }

  void add_conv(int input, Random& random) {
    const std::string name = fmt::format("layer{}", widths_.size());
    const bool has_norm = random.chance(0.85F);
    const auto kind = random.chance(0.8F) ? Nonlinearity::kSilu : Nonlinearity::kNone;
    const ConvSpec spec{.inputs = widths_[input],
                        .outputs = random.chance(0.5F) ? 8 : 2 + random.below(18),
                        .geometry = ConvGeometry::square(random.chance(0.5F) ? 1 : 3),
                        .nonlinearity = has_norm ? kind : Nonlinearity::kNone,
                        .name = name,
                        .norm_name = has_norm ? name + ".bn" : ""};
    push(spec.outputs, [=, &conv = add<Conv>(spec, random)](Twins& twins) {
      const auto leaf = [&](const char* suffix) { return twins.leaves.at(name + suffix); };
      const auto raw = twins.graph.conv(twins.theirs[input], leaf(".weight"), spec.geometry);
      twins.push(conv(twins.pass, twins.ours[input]),
                 has_norm ? twins.graph.batch_norm(raw, leaf(".bn.weight"), leaf(".bn.bias"), kind)
                          : twins.graph.add(raw, leaf(".bias")));
    });
  }

  void add_slice(int input, Random& random) {
    const int begin = random.below(widths_[input]);
    const ChannelRange range{begin, begin + 1 + random.below(widths_[input] - begin)};
    push(range.size(), [=](Twins& twins) {
      twins.push(twins.ours[input].channels(range), twins.graph.slice(twins.theirs[input], range));
    });
  }

  void add_concat(Random& random) {
    std::vector<int> inputs(2 + random.below(6));
    int width = 0;
    for (int& input : inputs) width += widths_[input = pick(random)];
    if (width > 150) return;
    push(width, [=](Twins& twins) {
      std::vector<Activation> ours;
      std::vector<reference::Value> theirs;
      for (const int input : inputs) {
        ours.push_back(twins.ours[input]);
        theirs.push_back(twins.theirs[input]);
      }
      twins.push(concat(twins.pass.tape(), ours), twins.graph.concat(theirs));
    });
  }

  void add_sum(int first, int second, Nonlinearity then) {
    const ChannelRange common{0, std::min(widths_[first], widths_[second])};
    push(common.size(), [=](Twins& twins) {
      twins.push(
          rankfold::add(twins.pass.tape(), twins.ours[first].channels(common),
                        twins.ours[second].channels(common), then),
          twins.graph.activate(twins.graph.add(twins.graph.slice(twins.theirs[first], common),
                                               twins.graph.slice(twins.theirs[second], common)),
                               then));
    });
  }

  /// Up and down again, so that all values keep one size.
  void add_pool(int input, bool averages) {
    push(widths_[input], [=](Twins& twins) {
      const ConvGeometry window = ConvGeometry::square(3, 2);
      Tape& tape = twins.pass.tape();
      const Activation ours = upsample(tape, twins.ours[input]);
      const reference::Value theirs = twins.graph.upsample(twins.theirs[input]);
      twins.push(averages ? average_pool(tape, ours, {2, 2}) : max_pool(tape, ours, window),
                 averages ? twins.graph.average_pool(theirs, {2, 2})
                          : twins.graph.max_pool(theirs, window));
    });
  }

  void add_norm(int input) {
    const NormSpec spec{fmt::format("norm{}", widths_.size()), widths_[input], 1e-3F,
                        Nonlinearity::kSilu};
    push(spec.channels, [=, &norm = add<Norm>(spec)](Twins& twins) {
      twins.push(norm(twins.pass, twins.ours[input]),
                 twins.graph.batch_norm(twins.theirs[input], twins.leaves.at(spec.name + ".weight"),
                                        twins.leaves.at(spec.name + ".bias"), spec.nonlinearity));
    });
  }

  std::vector<int> widths_{kInput.c};
  std::vector<std::function<void(Twins&)>> steps_;
};

class RandomGraphs : public DeviceTest {};
RANKFOLD_TEST_ON_EACH_DEVICE(RandomGraphs);

TEST_P(RandomGraphs, ValuesAndGradientsMatchTheReference) {
  for (uint64_t seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Random random(seed);
    RandomNet net(random);
    vary_norms(net, random);
    const Weights weights(net, device(), DType::kFloat32);
    const Tensor gradients = weights.make_flat();
    const reference::NamedValues leaves = leaves_of(net);
    const Array input = random_array(kInput, DType::kFloat32, random);

    Tape tape(device());
    Pass pass = Pass::training(tape, weights, gradients);
    reference::Graph graph;
    Twins twins{pass, graph, leaves};
    twins.push({.raw = to_input(device(), input, DType::kFloat32)}, reference::leaf(input));
    net.record(twins);

    // The loss is a random projection of some of the values, so others lead nowhere.
    const Tensor output = keep(tape, twins.ours.back());
    for (size_t index = 1; index < twins.ours.size(); ++index) {
      if (index + 1 < twins.ours.size() && random.chance(0.8F)) continue;
      Array& probe = twins.theirs[index]->gradient;
      probe = random_array(probe.shape, DType::kFloat32, random);
      pass_gradient(tape, to_input(device(), probe, DType::kFloat32), twins.ours[index]);
    }
    tape.backward();
    graph.backward();
    Arena arena(device(), seed % 2 == 0);
    Program(tape, arena).replay();

    EXPECT_TRUE(is_close(to_array(output), twins.theirs.back()->value, 1e-4));
    Array actual({.c = 0});
    Array expected = actual;
    for (const Parameter* parameter : net.parameters()) {
      if (parameter->role == Role::kStatistic) continue;
      std::ranges::copy(weights.part(gradients, *parameter).download(),
                        back_inserter(actual.values));
      std::ranges::copy(leaves.at(parameter->name)->gradient.values,
                        back_inserter(expected.values));
    }
    // As one vector, since the true gradient of a bias before a batch norm is zero.
    actual.shape = expected.shape = {.c = static_cast<int>(actual.values.size())};
    EXPECT_TRUE(is_close(actual, expected, 2e-4));
  }
}

TEST(Concat, CopiesNothingThatItCanPlace) {
  Tape tape(Device::cpu());
  const Activation first = Activation::planned({1, 4, 4, 8}, DType::kFloat32, true);
  const Activation second = Activation::planned({1, 4, 4, 16}, DType::kFloat32, true);
  const Activation whole = concat(tape, {first, second});
  EXPECT_TRUE(tape.launches().empty());
  EXPECT_TRUE(whole.gradient.region().covers(second.gradient.region()));
  concat(tape, {whole, first});
  EXPECT_EQ(tape.launches().size(), 1);
}

}  // namespace
}  // namespace rankfold::test
