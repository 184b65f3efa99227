#include "kernels/detection_loss.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "detection_heads.h"
#include "support/devices.h"
#include "support/instruction_sets.h"

namespace rankfold::test {
namespace {

using reference::Head;
using reference::Truths;

struct Outcome {
  std::array<double, 3> terms;
  Head gradient;
};

Outcome compute(const Device& device, const Head& head, const Truths& truths,
                HeadLayout layout = {}, bool wants_gradient = true) {
  // What lies past a picture's count would be assigned if it were read.
  size_t capacity = 0;
  for (const auto& list : truths) capacity = std::max(capacity, list.size() + 3);
  std::vector<Label> items(truths.size() * capacity, {.box = {0, 0, 30, 30}});
  std::vector<int> counts;
  for (const auto& list : truths) {
    std::ranges::copy(list, &items[counts.size() * capacity]);
    counts.push_back(static_cast<int>(list.size()));
  }
  const Tensor item_tensor = Tensor::allocate_array<Label>(device, items.size());
  const Tensor count_tensor = Tensor::allocate_array<int>(device, counts.size());
  item_tensor.upload_array<Label>(items);
  count_tensor.upload_array<int>(counts);

  const DeviceHead logits(device, head, layout);
  // It starts as the logits, so a value that is not overwritten shows.
  const DeviceHead gradient(device, head, layout);
  const Tensor loss = Tensor::allocate_array<DetectionLossTerms>(device, 1);
  Tape tape(device);
  tape.launch("loss", [&](Binder& bind) {
    return DetectionLoss{.head = logits.bind(bind),
                         .truths = {bind.write<Label>(item_tensor), bind.write<int>(count_tensor),
                                    static_cast<int>(capacity)},
                         .loss = bind.write<DetectionLossTerms>(loss),
                         .gradients = wants_gradient ? gradient.bind(bind) : DetectionHead{}};
  });
  run_once(tape);
  const DetectionLossTerms terms = loss.download_array<DetectionLossTerms>(1).front();
  return {{terms.box, terms.classes, terms.distribution}, gradient.download()};
}

Array joined(const Head& head, Array reference::Level::* member) {
  Array all;
  for (const reference::Level& level : head) {
    all.values.insert(all.values.end(), (level.*member).values.begin(),
                      (level.*member).values.end());
  }
  all.shape = {.c = static_cast<int>(all.values.size())};
  return all;
}

void expect_same_gradient(const Head& actual, const Head& expected, double tolerance) {
  for (const auto member : {&reference::Level::boxes, &reference::Level::classes}) {
    EXPECT_TRUE(is_close(joined(actual, member), joined(expected, member), tolerance));
  }
}

/// A weight is a ratio of sixth powers of overlaps, which multiplies their errors by twelve.
double gradient_tolerance(DType dtype) {
  return tolerance_of(dtype) + 11 * tolerance_of(DType::kFloat32);
}

void expect_reference_results(const Device& device, const Head& head, const Truths& truths,
                              std::span<const HeadLayout> layouts = kHeadLayouts) {
  const reference::Assignment assignment = reference::assign(head, truths);
  const std::array<double, 3> terms = reference::detection_loss(head, truths, assignment);
  const Head gradient = reference::detection_loss_gradient(head, truths, assignment);
  for (const HeadLayout layout : layouts) {
    SCOPED_TRACE(testing::Message() << name_of(layout.dtype) << " from " << layout.first_channel);
    const Outcome outcome = compute(device, head, truths, layout);
    for (size_t term = 0; term < terms.size(); ++term) {
      EXPECT_NEAR(outcome.terms[term], terms[term], tolerance_of(DType::kFloat32) * terms[term]);
    }
    expect_same_gradient(outcome.gradient, gradient, gradient_tolerance(layout.dtype));
  }
}

struct Case {
  const char* name;
  HeadShape head;
  /// In the first picture; each further one has half as many.
  int truths = 0;
  float shortest_side = 8;
  float longest_side = 60;
};

const Case& crowd() {
  static const Case crowd{"crowd", {.images = 2, .height = 96, .width = 96}, 300, 6, 50};
  return crowd;
}

std::vector<Case> cases() {
  return {
      {"no truths", {.images = 2}, 0},
      {"a picture without truths", {.images = 3}, 2},
      {"tiny boxes", {.images = 2, .bin_slope = 2}, 20, 0.5F, 7},
      {"tiny boxes, huge predictions", {.bin_slope = 0}, 20, 2, 10},
      {"huge boxes", {.images = 2, .height = 256, .width = 288, .bin_slope = -0.1}, 12, 100, 500},
      crowd(),
      {"one class", {.classes = 1}, 6},
      {"80 classes", {.images = 2, .classes = 80}, 6},
      {"not square", {.images = 3, .height = 96, .width = 224, .classes = 3}, 30},
      {"four levels", {.images = 2, .width = 96, .strides = {4, 8, 16, 32}}, 30, 3, 60},
      {"one level", {.classes = 17, .strides = {16}}, 5},
      {"low scores", {.lowest_class_logit = -14, .highest_class_logit = -9}, 6},
  };
}

/// Some boxes reach out of the picture.
Truths random_truths(const Case& c, Random& random) {
  Truths truths(c.head.images);
  for (int image = 0; image < c.head.images; ++image) {
    for (int index = 0; index < c.truths >> image; ++index) {
      const float x = random.uniform(0, static_cast<float>(c.head.width));
      const float y = random.uniform(0, static_cast<float>(c.head.height));
      const float w = random.uniform(c.shortest_side, c.longest_side);
      const float h = random.uniform(c.shortest_side, c.longest_side);
      truths[image].push_back(
          {{x - w / 2, y - h / 2, x + w / 2, y + h / 2}, random.below(c.head.classes)});
    }
  }
  return truths;
}

struct Problem {
  Head head;
  Truths truths;

  explicit Problem(const Case& c, uint64_t seed = 1) {
    Random random(seed);
    head = random_head(c.head, random);
    truths = random_truths(c, random);
  }
};

class DetectionLossTest : public DeviceTest {
 protected:
  void expect_reference_results_for(const Case& c, std::span<const HeadLayout> layouts,
                                    uint64_t seed = 1) const {
    SCOPED_TRACE(c.name);
    const Problem problem(c, seed);
    expect_reference_results(device(), problem.head, problem.truths, layouts);
  }
};

TEST_P(DetectionLossTest, MatchesTheReference) {
  for (const Case& c : cases()) expect_reference_results_for(c, kHeadLayouts);
}

TEST_P(DetectionLossTest, MatchesTheReferenceAtFullSize) {
  expect_reference_results_for({"640 pixels", {.height = 640, .width = 640}, 150, 8, 120},
                               {&kHeadLayouts[1], 1});
}

TEST_P(DetectionLossTest, MatchesTheReferenceWithThousandsOfTruths) {
  expect_reference_results_for({"thousands", {.height = 160, .width = 160}, 5000, 4, 40},
                               {&kHeadLayouts[0], 1});
}

TEST_P(DetectionLossTest, MatchesTheReferenceOnRandomShapes) {
  for (int seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const HeadShape shape{.images = 1 + random.below(3),
                          .height = 32 * (1 + random.below(5)),
                          .width = 32 * (1 + random.below(5)),
                          .classes = 1 + random.below(20),
                          .bin_slope = random.uniform(0, 1)};
    expect_reference_results_for({"random", shape, random.below(40), 4, random.uniform(20, 200)},
                                 {&kHeadLayouts[seed % std::size(kHeadLayouts)], 1}, seed);
  }
}

TEST_P(DetectionLossTest, GivesUltralyticsValues) {
  Head head = Problem(Case{}).head;
  int anchor = 0;
  for (auto& [boxes, classes, stride] : head) {
    for (int cell = 0; cell < boxes.shape.pixels(); ++cell, ++anchor) {
      for (int k = 0; k < 64; ++k) {
        boxes.values[cell * 64 + k] = std::sin(0.37 * k + 0.11 * anchor) - 0.8 * (k % 16);
      }
      for (int c = 0; c < 10; ++c) {
        classes.values[cell * 10 + c] = std::cos(0.7 * c + 0.23 * anchor) - 2;
      }
    }
  }
  const Truths truths{
      {{{12, 12, 48, 40}, 3}, {{10.5, 44.5, 15.5, 55.5}, 0}, {{28, 19, 48, 41}, 7}}};
  const auto [box, classes, distribution] = compute(device(), head, truths).terms;
  // From release 8.4.25, which does not yet widen the side of 11 pixels. The anchors that widening
  // adds have so little weight that the terms move by 5e-6 of their values.
  constexpr double kTolerance = 1e-5;
  EXPECT_NEAR(box / 3.355024, 1, kTolerance);
  EXPECT_NEAR(classes / 50.27151, 1, kTolerance);
  EXPECT_NEAR(distribution / 1.799845, 1, kTolerance);
}

TEST_P(DetectionLossTest, GradientMatchesFiniteDifferences) {
  const Problem problem(
      {"small", {.images = 2, .height = 32, .width = 32, .classes = 3}, 4, 8, 30});
  const reference::Assignment fixed = reference::assign(problem.head, problem.truths);
  Head expected = problem.head;
  for (size_t level = 0; level < expected.size(); ++level) {
    for (const auto member : {&reference::Level::boxes, &reference::Level::classes}) {
      Head moved = problem.head;
      const auto objective = [&](const Array& logits) {
        moved[level].*member = logits;
        const auto terms = reference::detection_loss(moved, problem.truths, fixed);
        return static_cast<double>(problem.truths.size()) * (terms[0] + terms[1] + terms[2]);
      };
      expected[level].*member = numerical_gradient(objective, problem.head[level].*member);
    }
  }
  expect_same_gradient(compute(device(), problem.head, problem.truths).gradient, expected,
                       gradient_tolerance(DType::kFloat32));
}

TEST_P(DetectionLossTest, TheFirstOfIdenticalBoxesWins) {
  const Box box{9, 13, 50, 44};
  expect_reference_results(device(), Problem(Case{}).head, {{{box, 4}, {box, 2}, {box, 4}}});
}

TEST_P(DetectionLossTest, TheFirstOfEquallyAlignedAnchorsWin) {
  // The truth is a hundred times the area of any prediction, so it needs the whole block. Its
  // centre is a corner of cells, so anchors tie in groups of four or eight.
  Head head = Problem({"flat", {.height = 256, .width = 256, .strides = {8}}}).head;
  for (size_t index = 0; index < head[0].boxes.values.size(); ++index) {
    head[0].boxes.values[index] = index % kDistanceBins == 4 ? 0 : -100;
  }
  std::ranges::fill(head[0].classes.values, 0);
  expect_reference_results(device(), head, {{{{32, 32, 224, 224}, 1}}});
}

TEST_P(DetectionLossTest, DegenerateTruthsAreNotAssigned) {
  const Head head = Problem(Case{}).head;
  const Label good{{9, 13, 50, 44}, 1};
  const Truths bad{{{{0, 0, 0, 0}, 0},
                    {{20, 20, 26, 20}, 0},
                    {{40, 40, 20, 20}, 0},
                    {{900, 900, 950, 950}, 0},
                    {{NAN, 5, 30, 30}, 0},
                    {{5, 5, INFINITY, INFINITY}, 0},
                    {{5, 5, 30, 30}, 1 << 30},
                    {{5, 5, 30, 30}, -1},
                    good}};
  const Outcome expected = compute(device(), head, {{good}});
  const Outcome actual = compute(device(), head, bad);
  EXPECT_EQ(actual.terms, expected.terms);
  expect_same_gradient(actual.gradient, expected.gradient, 0);
}

TEST_P(DetectionLossTest, ASmallBoxBetweenTheAnchorsIsLearnt) {
  const Head head = Problem({"small predictions", {.bin_slope = 1}}).head;
  EXPECT_GT(compute(device(), head, {{{{21.5, 21.5, 26.5, 26.5}, 0}}}).terms[0], 0);
}

TEST_P(DetectionLossTest, NonFiniteLogitsReachTheLossAndTheGradient) {
  const Problem problem({"one truth", {}, 1});
  for (const double bad : {NAN, INFINITY, -INFINITY}) {
    for (const auto member : {&reference::Level::boxes, &reference::Level::classes}) {
      for (const bool is_everywhere : {false, true}) {
        SCOPED_TRACE(testing::Message() << bad << (is_everywhere ? " everywhere" : " once"));
        Head head = problem.head;
        std::vector<double>& logits = (head[0].*member).values;
        std::fill_n(logits.begin(), is_everywhere ? logits.size() : 1, bad);
        const auto [terms, gradient] = compute(device(), head, problem.truths);
        EXPECT_TRUE(std::isnan(terms[0] + terms[1] + terms[2]));
        EXPECT_TRUE(std::isnan((gradient[0].*member).values[0]));
      }
    }
  }
}

TEST_P(DetectionLossTest, RepeatsBitForBit) {
  const Problem problem(crowd());
  const Outcome first = compute(device(), problem.head, problem.truths);
  const Outcome second =
      compute(device().is_cuda() ? device() : Device::cpu(5), problem.head, problem.truths);
  EXPECT_EQ(first.terms, second.terms);
  expect_same_gradient(first.gradient, second.gradient, 0);
  EXPECT_EQ(compute(device(), problem.head, problem.truths, {}, false).terms, first.terms);
}

RANKFOLD_TEST_ON_EACH_DEVICE(DetectionLossTest);

TEST(DetectionLossCases, TheCrowdHasAnchorsThatGoToATruthThatDidNotClaimThem) {
  const Problem problem(crowd());
  const auto is_outsiders = [](const reference::Assigned& assigned) {
    return assigned.claims > 1 && !assigned.was_claimed_by_owner;
  };
  EXPECT_TRUE(
      std::ranges::any_of(reference::assign(problem.head, problem.truths)[0], is_outsiders));
}

TEST(DetectionLossOnCpu, MatchesTheReferenceWithEachInstructionSet) {
  const Problem problem(crowd());
  for_each_instruction_set(
      [&] { expect_reference_results(Device::cpu(), problem.head, problem.truths); });
}

}  // namespace
}  // namespace rankfold::test
