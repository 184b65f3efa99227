#include "reference/musgd.h"

#include <cmath>

#include "optim/rig.h"
#include "support/arrays.h"
#include "support/devices.h"

namespace rankfold::test {
namespace {

Values to_values(const Array& array) { return {array.values.begin(), array.values.end()}; }

class MuSgd : public DeviceTest {};

TEST_P(MuSgd, MatchesTheReferenceAroundBatchesThatDoNotUpdate) {
  constexpr float kRate = 0.5F;
  constexpr float kMomentum = 0.75F;
  constexpr double kClipNorm = 1;
  Random random(1);
  RigSetup setup{.settings = settings_with("musgd", {{"weight_decay", "0.25"}}),
                 .step = {.clip_norm = kClipNorm}};
  std::vector<reference::MuSgd> expected;
  // Wide, tall, depthwise, square with many tiles, and a single row.
  for (const Shape shape :
       {Shape{7, 3, 3, 5}, {37, 1, 1, 10}, {20, 3, 3, 1}, {70, 1, 1, 70}, {1, 1, 1, 3}}) {
    const Array weight = random_array(shape, DType::kFloat32, random, -0.01F, 0.01F);
    expected.push_back({kRate, kMomentum, 0.25, weight});
    setup.parameters.push_back({.role = shape.c == 1 ? Role::kFactor : Role::kKernel,
                                .shape = shape,
                                .values = to_values(weight)});
  }
  Rig rig(device(), setup);

  for (int update = 0; update < 3; ++update) {
    std::vector<Array> gradients;
    std::vector<Values> uploaded;
    double norm = 0;
    for (const Parameter& weight : setup.parameters) {
      gradients.push_back(random_array(weight.shape, DType::kFloat32, random));
      uploaded.push_back(to_values(gradients.back()));
      for (const double value : gradients.back().values) norm = std::hypot(norm, value);
    }
    rig.step(at_rate(kRate, kMomentum), {Values(uploaded[0].size(), NAN)});
    rig.step({.updates = false}, uploaded);
    rig.step(at_rate(kRate, kMomentum), {});

    for (size_t index = 0; index < expected.size(); ++index) {
      for (double& value : gradients[index].values) value *= kClipNorm / norm;
      expected[index].step(gradients[index]);
      EXPECT_TRUE(
          is_close(to_array(rig.part(rig.live.values(), index)), expected[index].weight, 1e-4))
          << "weight " << index << " at update " << update;
    }
  }
}

TEST_P(MuSgd, IsNesterovSgdForBiasesAndStandsAZeroGradient) {
  Rig rig(device(), {.parameters = {parameter(Role::kKernel, {1, 2}), parameter(Role::kBias, {1})},
                     .settings = optimizer_defaults("musgd")});
  rig.step(at_rate(0.5F, 0.5F), {{0, 0}, {1}});
  EXPECT_EQ(rig.values(0), (Values{1, 2}));
  EXPECT_EQ(rig.values(1), Values{0.25F});
}

RANKFOLD_TEST_ON_EACH_DEVICE(MuSgd);

}  // namespace
}  // namespace rankfold::test
