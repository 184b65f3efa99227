#include "core/planner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/gradient_ledger.h"
#include "core/program.h"
#include "core/random.h"

namespace rankfold::test {
namespace {

/// Writes to each output a hash of all that it reads, so that any wrong value spreads.
struct Mix {
  std::vector<View> inputs;
  View output;
  float salt = 0;
};

void run(const Mix& op, Cpu /*on*/) {
  float hash = op.salt;
  const auto for_each = [](const View& view, auto visit) {
    for (int64_t pixel = 0; pixel < view.shape.pixels(); ++pixel) {
      std::for_each_n(view.pixel<float>(pixel), view.shape.c, visit);
    }
  };
  for (const View& input : op.inputs) {
    for_each(input, [&](float value) { hash = std::fmod(hash * 31 + value, 8191.0F); });
  }
  for_each(op.output, [&](float& value) { value = hash = std::fmod(hash * 17 + 1, 8191.0F); });
}
[[maybe_unused]] void run(const Mix& /*op*/, Cuda /*on*/) { FAIL() << "only for the CPU"; }

/// Launches over random slices of tensors, some of which are embedded in others.
struct RandomGraph {
  Tape tape{Device::cpu(1)};
  Tensor results = Tensor::allocate(tape.device(), {.c = kLaunches}, DType::kFloat32);

  static constexpr int kLaunches = 40;

  explicit RandomGraph(Random random) {
    std::vector<Tensor> written;
    const auto pick = [&] {
      const Tensor& tensor = written[random.below(static_cast<int>(written.size()))];
      const int begin = random.below(tensor.shape().c);
      return tensor.channels({begin, begin + 1 + random.below(tensor.shape().c - begin)});
    };
    for (int launch = 0; launch < kLaunches; ++launch) {
      std::vector<Tensor> inputs(written.empty() ? 0 : random.below(3));
      std::ranges::generate(inputs, pick);
      const bool overwrites = !written.empty() && random.chance(0.3F);
      const Shape shape{.w = 8 << random.below(2), .c = 1 + random.below(24)};
      const Tensor output = overwrites ? pick() : Tensor::planned(shape, DType::kFloat32);
      mix(inputs, output, launch);
      if (!overwrites) written.push_back(output);
      if (random.chance(0.5F)) mix({pick()}, results.window(launch, {}), launch);
      if (written.size() > 1)
        join(written[random.below(written.size() - 1)], written.back(), written);
    }
  }

  void mix(const std::vector<Tensor>& inputs, const Tensor& output, int salt) {
    tape.launch("mix", [=](Binder& bind) {
      Mix op{.output = bind.write(output), .salt = static_cast<float>(salt)};
      for (const Tensor& input : inputs) op.inputs.push_back(bind.read(input));
      return op;
    });
  }

  static void join(const Tensor& first, const Tensor& second, std::vector<Tensor>& written) {
    const Shape shape = first.shape();
    if (!first.can_be_embedded() || !second.can_be_embedded() || shape.w != second.shape().w)
      return;
    Tensor whole =
        Tensor::planned(shape.with_channels(shape.c + second.shape().c), DType::kFloat32);
    first.embed_in(whole, 0);
    second.embed_in(whole, shape.c);
    written.push_back(std::move(whole));
  }
};

/// Prefers late launches, which strays furthest from the recorded order.
std::vector<int> random_order(const Plan& plan, Random& random) {
  std::vector<int> order;
  std::set<int> done;
  while (order.size() < plan.dependencies.size()) {
    std::vector<int> ready;
    for (int launch = 0; launch < std::ssize(plan.dependencies); ++launch) {
      const auto is_done = [&](int other) { return done.contains(other); };
      if (!is_done(launch) && std::ranges::all_of(plan.dependencies[launch], is_done)) {
        ready.push_back(launch);
      }
    }
    order.push_back(random.chance(0.5F) ? ready.back() : ready[random.below(ready.size())]);
    done.insert(order.back());
  }
  return order;
}

TEST(Planner, AnyAllowedOrderInTheArenaEqualsTheRecordedOrderInSeparateBuffers) {
  size_t arena_bytes = 0;
  size_t separate_bytes = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    RandomGraph graph{Random(seed)};
    Arena separate(graph.tape.device(), true);
    Program(graph.tape, separate).replay();
    const std::vector<float> expected = graph.results.download();

    Arena arena(graph.tape.device(), false);
    const Program program(graph.tape, arena);
    arena.place(program.plan());
    Random random(seed);
    for (int attempt = 0; attempt < 3; ++attempt) {
      graph.results.upload(std::vector<float>(RandomGraph::kLaunches));
      for (const int launch : random_order(program.plan(), random)) {
        Binder binder;
        graph.tape.launches()[launch].bind(binder)();
      }
      ASSERT_EQ(graph.results.download(), expected) << "seed " << seed;
    }
    arena_bytes += arena.bytes();
    for (const Plan::Buffer& buffer : program.plan().buffers) separate_bytes += buffer.bytes;
  }
  EXPECT_LT(arena_bytes, separate_bytes);
}

TEST(Planner, WritersOfDifferentChannelsRunSideBySide) {
  const Tensor both = Tensor::planned({.w = 4, .c = 16}, DType::kFloat32);
  const Plan plan = make_plan({{{both.channels({0, 8}).region(), true}},
                               {{both.channels({8, 16}).region(), true}},
                               {{both.region(), false}},
                               {{both.channels({0, 1}).region(), true}}},
                              0);
  EXPECT_EQ(plan.dependencies, (std::vector<std::vector<int>>{{}, {}, {1, 0}, {2}}));
}

TEST(Planner, ChannelsThatShareAVectorLoadTakeTurns) {
  const Tensor both = Tensor::planned({.w = 4, .c = 8}, DType::kFloat32);
  const Plan plan = make_plan(
      {{{both.channels({0, 3}).region(), false}}, {{both.channels({3, 8}).region(), true}}}, 0);
  EXPECT_EQ(plan.dependencies, (std::vector<std::vector<int>>{{}, {0}}));
}

TEST(Program, SurvivesTheGrowthOfASharedArena) {
  RandomGraph graph{Random(1)};
  Arena arena(graph.tape.device(), false);
  Program small(graph.tape, arena);
  small.replay();
  const std::vector<float> expected = graph.results.download();

  RandomGraph larger{Random(2)};
  larger.mix({}, Tensor::planned({.w = 100000}, DType::kFloat32), 0);
  const int generation = arena.generation();
  Program(larger.tape, arena).replay();
  EXPECT_NE(arena.generation(), generation);

  graph.results.upload(std::vector<float>(RandomGraph::kLaunches));
  small.replay();
  EXPECT_EQ(graph.results.download(), expected);
}

TEST(GradientLedger, KnowsTheFirstAndLastWriterOfEachChannel) {
  const Tensor gradient = Tensor::planned({.c = 24}, DType::kFloat32);
  GradientLedger ledger;
  const auto first = ledger.add_writer(gradient.channels({0, 12}));
  const auto second = ledger.add_writer(gradient.channels({8, 16}));
  EXPECT_FALSE(first->accumulates);
  EXPECT_TRUE(second->accumulates);
  EXPECT_EQ(second->to_clear, (std::vector<ChannelRange>{{4, 8}}));

  const auto runs = ledger.last_writers(gradient.channels({4, 24}));
  ASSERT_EQ(runs.size(), 3);
  EXPECT_EQ(runs[0].writer, first);
  EXPECT_EQ(runs[0].channels_of_writer, (ChannelRange{4, 8}));
  EXPECT_EQ(runs[1].writer, second);
  EXPECT_EQ(runs[1].channels, (ChannelRange{4, 12}));
  EXPECT_EQ(runs[2].writer, nullptr);
}

}  // namespace
}  // namespace rankfold::test
