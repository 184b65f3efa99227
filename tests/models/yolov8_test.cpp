#include "models/yolov8.h"

#include "layers/state.h"
#include "step.h"
#include "support/devices.h"

namespace rankfold::test {
namespace {

TEST(YoloV8, HasUltralyticsParameterCounts) {
  const std::tuple<const char*, int, int64_t> expected[] = {
      {"yolov8n", 80, 3157200},  {"yolov8n", 10, 3012798},  {"yolov8s", 20, 11143340},
      {"yolov8m", 80, 25902640}, {"yolov8l", 10, 43637550}, {"yolov8x", 80, 68229648}};
  for (const auto& [name, classes, count] : expected) {
    EXPECT_EQ(YoloV8(YoloV8Config::named(name, classes), Random(0)).count_parameters(), count)
        << name;
  }
}

TEST(YoloV8, IsRecognisedFromItsTensors) {
  YoloV8 net(YoloV8Config::named("yolov8m", 7), Random(0));
  const YoloV8Config config = YoloV8Config::of_state(state_of(net));
  EXPECT_EQ(config.name(), "yolov8m");
  EXPECT_EQ(config.classes, 7);
  EXPECT_THROW(YoloV8Config::of_state({}), InputError);
  EXPECT_THROW(YoloV8Config::named("yolov9", 1), InputError);
}

TEST(YoloV8, OnlyTheClassBranchStartsAfreshOnOtherClasses) {
  YoloV8 from(YoloV8Config::named("yolov8n", 80), Random(0));
  YoloV8 to(YoloV8Config::named("yolov8n", 10), Random(1));
  const std::vector<std::string> fresh = transfer_matching(from, to);
  EXPECT_EQ(fresh.size(), 36);
  for (const std::string& name : fresh) EXPECT_TRUE(name.starts_with("model.22.cv3.")) << name;
  const StateDict state = state_of(to);
  EXPECT_EQ(state.at("model.5.conv.weight"), state_of(from).at("model.5.conv.weight"));
  EXPECT_NEAR(state.at("model.22.cv3.1.2.bias").values[0], -8.0709, 1e-4);
}

class YoloV8Step : public DeviceTest {
 protected:
  YoloV8Step() : net(YoloV8Config::named("yolov8n", 10), Random(1)) {
    Random random(2);
    vary_norms(net, random);
    shrink_boxes(net);
    images = random_array({3, 64, 96, 3}, DType::kBFloat16, random, 0, 1);
    truths = {{{{4, 6, 60, 58}, 3}, {{70, 10, 75, 21}, 0}, {{50, 30, 80, 52}, 7}},
              {},
              {{{20, 2, 92, 62}, 9}, {{2, 40, 14, 51}, 1}}};
  }

  Step reference_step() {
    const reference::NamedValues leaves = leaves_of(net);
    reference::Graph graph;
    const auto logits = reference::yolov8(graph, leaves, reference::leaf(images));
    Step step;
    for (const auto& [boxes, classes] : logits) {
      step.head.push_back({boxes->value, classes->value, 8 << step.head.size()});
    }
    const reference::Assignment assignment = reference::assign(step.head, truths);
    step.loss = reference::detection_loss(step.head, truths, assignment);
    const reference::Head seeds = reference::detection_loss_gradient(step.head, truths, assignment);
    for (size_t level = 0; level < logits.size(); ++level) {
      logits[level].first->gradient = seeds[level].boxes;
      logits[level].second->gradient = seeds[level].classes;
    }
    graph.backward();
    for (const auto& [name, leaf] : leaves) {
      if (name.find("running_") == std::string::npos) step.gradients[name] = leaf->gradient;
    }
    return step;
  }

  YoloV8 net;
  Array images;
  reference::Truths truths;
};
RANKFOLD_TEST_ON_EACH_DEVICE(YoloV8Step);

TEST_P(YoloV8Step, MatchesTheFloat64Reference) {
  const Step expected = reference_step();
  const Step actual = run_step(net, device(), DType::kFloat32, images, truths);
  for (size_t level = 0; level < expected.head.size(); ++level) {
    EXPECT_LT(relative_error(actual.head[level].boxes, expected.head[level].boxes), 1e-4);
    EXPECT_LT(relative_error(actual.head[level].classes, expected.head[level].classes), 1e-4);
  }
  for (size_t term = 0; term < expected.loss.size(); ++term) {
    EXPECT_NEAR(actual.loss[term], expected.loss[term], 1e-4 * expected.loss[term]);
  }
  for (const auto& [name, gradient] : expected.gradients) {
    EXPECT_GT(relative_error(Array(gradient.shape), gradient), 0) << name << " has no gradient";
    EXPECT_LT(relative_error(actual.gradients.at(name), gradient), 1e-3) << name;
  }
}

TEST_P(YoloV8Step, RepeatsBitForBitAtAnyThreadCount) {
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
    const auto step_with = [&](int threads) {
      return run_step(net, device().is_cuda() ? device() : Device::cpu(threads), dtype, images,
                      truths);
    };
    const Step first = step_with(3);
    const Step second = step_with(1);
    EXPECT_EQ(first.loss, second.loss);
    for (const auto& [name, gradient] : first.gradients) {
      ASSERT_TRUE(gradient.values == second.gradients.at(name).values) << name;
    }
  }
}

}  // namespace
}  // namespace rankfold::test
