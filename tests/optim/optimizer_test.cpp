// What the step does around its update rule.
#include <gmock/gmock.h>

#include <cmath>

#include "core/error.h"
#include "optim/rig.h"
#include "support/arrays.h"
#include "support/devices.h"
#include "support/instruction_sets.h"

namespace rankfold::test {
namespace {

using testing::ElementsAre;
using testing::FloatEq;
using testing::Pointwise;

constexpr Role kAllRoles[] = {Role::kKernel, Role::kFactor, Role::kNormScale, Role::kBias,
                              Role::kStatistic};

/// One value of each role, all 1.
std::vector<Parameter> ones() {
  std::vector<Parameter> parameters;
  for (const Role role : kAllRoles) parameters.push_back(parameter(role, {1}));
  return parameters;
}

/// Of each parameter.
Values first_values(const Rig& rig, const Tensor& flat) {
  Values values;
  for (size_t index = 0; index < rig.live.parameters().size(); ++index) {
    values.push_back(rig.part(flat, index).download().front());
  }
  return values;
}

auto are(const Values& expected) { return Pointwise(FloatEq(), expected); }

Values random_values(int count, Random& random) {
  Values values(count);
  for (float& value : values) value = random.uniform(-1, 1);
  return values;
}

/// Sizes that end groups inside a CPU task, a vector and a CUDA block.
std::vector<Parameter> random_parameters(Random& random) {
  std::vector<Parameter> parameters;
  for (const Role role : kAllRoles) {
    const int most = role <= Role::kFactor ? 9000 : 300;
    parameters.push_back(parameter(role, random_values(most / 2 + random.below(most / 2), random)));
  }
  return parameters;
}

std::vector<Values> random_gradients(const std::vector<Parameter>& parameters, Random& random) {
  std::vector<Values> gradients;
  gradients.reserve(parameters.size());
  for (const Parameter& each : parameters) gradients.push_back(random_values(each.shape.c, random));
  return gradients;
}

/// The live and average values after three random steps.
Array trained(const Device& device, std::string_view optimizer) {
  Random random(7);
  const RigSetup setup{.parameters = random_parameters(random),
                       .settings = settings_with(optimizer, {{"weight_decay", "0.1"}}),
                       .step = {}};
  Rig rig(device, setup);
  for (int step = 0; step < 3; ++step) {
    rig.step(at_rate(0.1F, 0.9F), random_gradients(setup.parameters, random));
  }
  Array both = to_array(rig.live.values());
  for (const float value : rig.average.values().download()) both.values.push_back(value);
  both.shape.n = 2;
  return both;
}

class OptimizerStep : public DeviceTest {};

TEST_P(OptimizerStep, GivesEachRoleItsRateAndDecaysOnlyWeights) {
  for (const char* decoupled : {"false", "true"}) {
    Rig rig(device(), {.parameters = ones(),
                       .settings = settings_with(
                           "sgd", {{"weight_decay", "0.5"}, {"decoupled", decoupled}})});
    rig.step({.weight_rate = 0.1F, .norm_scale_rate = 0.2F, .bias_rate = 0.3F},
             {{1}, {2}, {1}, {1}, {11}});
    EXPECT_THAT(first_values(rig, rig.live.values()), are({0.85F, 0.75F, 0.8F, 0.7F, 1.3F}));
    EXPECT_THAT(first_values(rig, rig.optimizer.gradients()), ElementsAre(0, 0, 0, 0, 11));
  }
}

TEST_P(OptimizerStep, DecaysNormsAndBiasesOnRequest) {
  Rig rig(device(), {.parameters = ones(),
                     .settings = settings_with("sgd", {{"weight_decay", "0.5"}}),
                     .step = {.decays_all = true}});
  rig.step({.weight_rate = 0.1F, .norm_scale_rate = 0.2F, .bias_rate = 0.4F},
           {{0}, {0}, {0}, {0}, {1}});
  EXPECT_THAT(first_values(rig, rig.live.values()), are({0.95F, 0.95F, 0.9F, 0.8F, 1}));
}

TEST_P(OptimizerStep, DecaysOnlyFactorsAlongTheDirectionGiven) {
  for (const char* decoupled : {"false", "true"}) {
    Rig rig(device(),
            {.parameters = ones(),
             .settings = settings_with("sgd", {{"weight_decay", "0.5"}, {"decoupled", decoupled}}),
             .has_decay_direction = true});
    rig.decay_direction.upload(Values(rig.decay_direction.shape().c, NAN));
    rig.part(rig.decay_direction, 1).upload(Values{-4});
    rig.step(at_rate(0.1F), {{0}, {0}, {0}, {0}, {1}});
    EXPECT_THAT(first_values(rig, rig.live.values()), are({0.95F, 1.2F, 1, 1, 1}));
  }
}

TEST_P(OptimizerStep, ClipsByTheJointNormWithoutTheStatistics) {
  Rig rig(device(), {.parameters = ones(), .step = {.clip_norm = 10}});
  rig.step(at_rate(0.01F), {{10}, {20}, {20}, {-40}, {1e30F}});
  EXPECT_FLOAT_EQ(rig.optimizer.status().gradient_norm, 50);
  EXPECT_THAT(first_values(rig, rig.live.values()), are({0.98F, 0.96F, 0.96F, 1.08F, 3e28F}));

  rig.step(at_rate(0.01F), {{9}, {0}, {0}, {0}, {0}});
  EXPECT_THAT(rig.values(0), are({0.89F}));
}

TEST_P(OptimizerStep, OnlyCommitsStatisticsWhileAccumulating) {
  Rig rig(device(), {.parameters = ones(), .settings = optimizer_defaults("adamw")});
  StepControls accumulate = at_rate(0.1F);
  accumulate.updates = false;
  rig.step(accumulate, {{1}, {2}, {3}, {4}, {11}});
  EXPECT_THAT(first_values(rig, rig.live.values()), are({1, 1, 1, 1, 1.3F}));
  EXPECT_THAT(first_values(rig, rig.average.values()), ElementsAre(1, 1, 1, 1, 1));
  EXPECT_THAT(first_values(rig, rig.optimizer.gradients()), ElementsAre(1, 2, 3, 4, 11));
  EXPECT_EQ(rig.optimizer.status().updates, 0);

  // Adam's first update moves a weight by the rate, whatever the gradient.
  rig.step(at_rate(0.1F), {});
  EXPECT_THAT(first_values(rig, rig.live.values()), are({0.899F, 0.899F, 0.9F, 0.9F, 1.591F}));
  EXPECT_EQ(rig.optimizer.status().updates, 1);
}

TEST_P(OptimizerStep, CarriesOnAsIfABatchThatIsNotFiniteHadNeverBeen) {
  Random random(1);
  const RigSetup setup{.parameters = random_parameters(random),
                       .settings = optimizer_defaults("diffpnm")};
  Rig disturbed(device(), setup);
  Rig undisturbed(device(), setup);
  int skipped = 0;
  for (const float poison : {NAN, INFINITY}) {
    for (size_t role = 0; role < kRoles; ++role) {
      std::vector<Values> gradients = random_gradients(setup.parameters, random);
      gradients[role].back() = poison;
      StepControls controls = at_rate(0.1F);
      controls.updates = ++skipped % 2 == 0;
      disturbed.step(controls, gradients);
      EXPECT_THAT(disturbed.gradients(role % 4), testing::Each(0));
    }
    EXPECT_EQ(disturbed.optimizer.status().skipped_in_a_row, kRoles);

    const std::vector<Values> gradients = random_gradients(setup.parameters, random);
    disturbed.step(at_rate(0.1F), gradients);
    undisturbed.step(at_rate(0.1F), gradients);
    EXPECT_EQ(disturbed.live.values().download(), undisturbed.live.values().download());
    EXPECT_EQ(disturbed.average.values().download(), undisturbed.average.values().download());
  }
  EXPECT_THAT(disturbed.optimizer.status(), testing::FieldsAre(2, skipped, 0, testing::Gt(0)));
}

TEST_P(OptimizerStep, ClipsUpdatesAveragesAndRoundsEveryValue) {
  constexpr float kRate = 2;
  Random random(2);
  const RigSetup setup{.parameters = random_parameters(random),
                       .step = {.average_decay = 0.9, .average_ramp = 2},
                       .precision = DType::kBFloat16};
  Rig rig(device(), setup);
  const int trained_end = rig.live.end_of(Role::kBias);
  Array live = to_array(rig.live.values());
  Array average = live;
  for (int t = 1; t <= 3; ++t) {
    const Array gradient = random_array(live.shape, DType::kFloat32, random);
    rig.optimizer.gradients().upload(Values(gradient.values.begin(), gradient.values.end()));
    rig.step(at_rate(kRate), {});

    double norm = 0;
    for (int index = 0; index < trained_end; ++index) {
      norm = std::hypot(norm, gradient.values[index]);
    }
    const double decay = 0.9 * (1 - std::exp(-t / 2.0));
    for (int index = 0; index < live.shape.c; ++index) {
      double& value = live.values[index];
      const double g = gradient.values[index];
      value = index < trained_end ? value - kRate * g * 10 / norm : 0.97 * value + 0.03 * g;
      average.values[index] = decay * average.values[index] + (1 - decay) * value;
    }
  }
  EXPECT_TRUE(is_close(to_array(rig.live.values()), live, 1e-6));
  EXPECT_TRUE(is_close(to_array(rig.average.values()), average, 1e-6));
  for (const Weights* weights : {&rig.live, &rig.average}) {
    Values rounded = weights->values().download();
    for (float& value : rounded) value = static_cast<float>(BFloat16(value));
    EXPECT_EQ(weights->rounded().download(), rounded);
  }
}

TEST_P(OptimizerStep, RefusesSettingsThatAreOutOfRange) {
  RigSetup setup{.parameters = ones(), .settings = optimizer_defaults("adam")};
  for (const StepSettings step : {StepSettings{.clip_norm = -1},
                                  {.statistic_momentum = 2},
                                  {.average_decay = NAN},
                                  {.average_ramp = 0}}) {
    EXPECT_THROW(Rig(device(), {.parameters = ones(), .step = step}), InputError);
  }
  setup.settings.beta1 = 1;
  EXPECT_THROW(Rig(device(), setup), InputError);
}

RANKFOLD_TEST_ON_EACH_DEVICE(OptimizerStep);

TEST(CpuOptimizerStep, GivesTheSameBitsAtAnyThreadCount) {
  for (const std::string& name : optimizer_names()) {
    EXPECT_EQ(trained(Device::cpu(1), name).values, trained(Device::cpu(3), name).values) << name;
  }
}

TEST(CpuOptimizerStep, AgreesBetweenInstructionSets) {
  const Array expected = trained(Device::cpu(), "diffpnm");
  for_each_instruction_set(
      [&] { EXPECT_TRUE(is_close(trained(Device::cpu(), "diffpnm"), expected, 1e-5)); });
}

}  // namespace
}  // namespace rankfold::test
