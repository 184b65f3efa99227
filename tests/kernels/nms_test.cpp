#include "kernels/nms.h"

#include <algorithm>
#include <cmath>

#include "detection_heads.h"
#include "support/devices.h"
#include "support/instruction_sets.h"

namespace rankfold::test {
namespace {

using Detections = std::vector<std::vector<Detection>>;

constexpr NmsOptions kValidation{.confidence = 0.001F, .every_class = true};

struct Case {
  const char* name;
  HeadShape head;
  NmsOptions options;
  int capacity = 300;
};

Detections detect(const Device& device, const reference::Head& head, const Case& c,
                  HeadLayout layout = {}) {
  const int images = c.head.images;
  const DeviceHead logits(device, head, layout);
  const Tensor items = Tensor::allocate_array<Detection>(device, images * c.capacity);
  const Tensor counts = Tensor::allocate_array<int>(device, images);
  Tape tape(device);
  tape.launch("nms", [&](Binder& bind) {
    return DecodeAndSuppress{
        .head = logits.bind(bind),
        .options = c.options,
        .detections = {bind.write<Detection>(items), bind.write<int>(counts), c.capacity}};
  });
  run_once(tape);

  const std::vector<Detection> all = items.download_array<Detection>(images * c.capacity);
  Detections detections;
  for (const int count : counts.download_array<int>(images)) {
    const auto first = all.begin() + detections.size() * c.capacity;
    detections.emplace_back(first, first + count);
  }
  return detections;
}

void expect_same(const std::vector<Detection>& actual, const std::vector<Detection>& expected) {
  // A distance of up to 15 cells of 32 pixels, with the error of fast exponentials.
  constexpr float kPixelTolerance = 1e-3F;
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t index = 0; index < actual.size(); ++index) {
    const auto& [box, class_id, confidence] = expected[index];
    const Box& found = actual[index].box;
    ASSERT_EQ(actual[index].class_id, class_id) << "detection " << index;
    ASSERT_NEAR(actual[index].confidence, confidence, tolerance_of(DType::kFloat32) * confidence);
    for (const auto edge : {&Box::x1, &Box::y1, &Box::x2, &Box::y2}) {
      ASSERT_NEAR(found.*edge, box.*edge, kPixelTolerance) << "detection " << index;
    }
  }
}

void expect_reference_results(const Device& device, const Case& c,
                              std::span<const HeadLayout> layouts = kHeadLayouts, int seed = 1) {
  SCOPED_TRACE(c.name);
  Random random(seed);
  const reference::Head head = random_head(c.head, random);
  for (const HeadLayout layout : layouts) {
    SCOPED_TRACE(testing::Message() << name_of(layout.dtype) << " from " << layout.first_channel);
    const Detections detections = detect(device, head, c, layout);
    for (int image = 0; image < c.head.images; ++image) {
      expect_same(detections[image], reference::detect(head, image, c.options, c.capacity));
    }
  }
}

/// Large boxes and a low threshold keep so few that the very last candidates are judged.
Case exhausting(const char* name, int max_candidates, float highest_logit) {
  return {
      name,
      {.height = 128,
       .width = 160,
       .classes = 12,
       .bin_slope = 0.1,
       .lowest_class_logit = -6,
       .highest_class_logit = highest_logit},
      {.confidence = 0.001F, .iou = 0.4F, .every_class = true, .max_candidates = max_candidates},
      1000};
}

std::vector<Case> cases() {
  return {
      {"predict", {.images = 3, .height = 96, .width = 160, .bin_slope = 0.2}, {}},
      {"validation", {.images = 2, .height = 96, .width = 96, .bin_slope = 0.2}, kValidation},
      {"nothing found", {.images = 2, .highest_class_logit = -3}, {}},
      {"one class", {.classes = 1, .bin_slope = 0.1}, kValidation},
      {"80 classes", {.classes = 80, .highest_class_logit = -1}, {}},
      {"four levels", {.width = 96, .classes = 3, .strides = {4, 8, 16, 32}}, kValidation},
      {"room for one", {.images = 2}, kValidation, 1},
      {"no candidates allowed", {}, {.max_candidates = 0}},
      {"no suppression", {.width = 128}, {.confidence = 0, .iou = 1, .every_class = true}, 1500},
      exhausting("several rounds", 30000, 2),
      exhausting("few candidates allowed", 37, 2),
      exhausting("limit within a later round", 2500, 2),
      exhausting("all scores equal", 2500, -6),
  };
}

using NmsTest = DeviceTest;

TEST_P(NmsTest, MatchesTheReference) {
  for (const Case& c : cases()) expect_reference_results(device(), c);
}

TEST_P(NmsTest, MatchesTheReferenceAtFullSize) {
  const HeadShape untrained{.height = 384,
                            .width = 672,
                            .bin_slope = 0,
                            .lowest_class_logit = -6.5F,
                            .highest_class_logit = -6};
  expect_reference_results(device(), {"untrained", untrained, kValidation}, {&kHeadLayouts[1], 1});
}

TEST_P(NmsTest, MatchesTheReferenceOnRandomSettings) {
  for (int seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Case c{"random",
                 {.images = 1 + random.below(2),
                  .height = 32 * (1 + random.below(4)),
                  .width = 32 * (1 + random.below(4)),
                  .classes = 1 + random.below(20),
                  .bin_slope = random.uniform(0, 0.5F)},
                 {.confidence = random.uniform(0, 0.3F),
                  .iou = random.uniform(0.1F, 0.9F),
                  .every_class = random.chance(0.7F),
                  .max_candidates = 1 + random.below(2000)},
                 1 + random.below(400)};
    expect_reference_results(device(), c, {&kHeadLayouts[seed % std::size(kHeadLayouts)], 1}, seed);
  }
}

TEST_P(NmsTest, BothThresholdsMustBeExceeded) {
  // Two squares of 6 cells that lie 2 cells apart have an IoU of 1/2. All scores are 1/2.
  Case c{"pair", {.height = 8, .width = 24, .classes = 1, .strides = {8}}, {.iou = 0.5F}};
  Random random(1);
  reference::Head head = random_head(c.head, random);
  for (size_t index = 0; index < head[0].boxes.values.size(); ++index) {
    head[0].boxes.values[index] = index % kDistanceBins == 3 ? 0 : -100;
  }
  head[0].classes.values = {0, -5, 0};
  EXPECT_EQ(detect(device(), head, c)[0].size(), 2);
  c.options.iou = 0.499F;
  EXPECT_EQ(detect(device(), head, c)[0].size(), 1);
  c.options.confidence = 0.5001F;
  EXPECT_EQ(detect(device(), head, c)[0].size(), 0);
}

TEST_P(NmsTest, ANanScoreIsNoCandidateAndANanBoxShows) {
  const Case c{"broken", {}, kValidation};
  Random random(1);
  reference::Head head = random_head(c.head, random);
  for (reference::Level& level : head) std::ranges::fill(level.classes.values, NAN);
  head[1].classes.values[2] = INFINITY;
  head[1].boxes.values[0] = NAN;
  const std::vector<Detection> found = detect(device(), head, c)[0];
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].confidence, 1);
  EXPECT_TRUE(std::isnan(found[0].box.x1));
}

RANKFOLD_TEST_ON_EACH_DEVICE(NmsTest);

TEST(NmsOnCpu, MatchesTheReferenceWithEachInstructionSet) {
  for_each_instruction_set([] {
    expect_reference_results(Device::cpu(), cases().front());
    expect_reference_results(Device::cpu(), exhausting("limited", 2500, 2));
  });
}

}  // namespace
}  // namespace rankfold::test
