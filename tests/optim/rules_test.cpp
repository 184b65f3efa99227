// Each update rule against float64 trajectories from PyTorch and from NumPy.
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "optim/rig.h"
#include "support/devices.h"

namespace rankfold::test {
namespace {

using nlohmann::json;

const json& trajectories() {
  static const json parsed = json::parse(
#include "trajectories.inc"
  );
  return parsed;
}

void expect_trajectory(const Device& device, const json& expected) {
  SCOPED_TRACE(expected["name"].get<std::string>());
  const json& all = trajectories();
  const auto gradients = all["gradients"].get<std::vector<Values>>();
  Values scale = all["initial_weights"];
  RigSetup setup{.parameters = {parameter(Role::kKernel, scale)},
                 .settings = optimizer_defaults(expected["optimizer"].get<std::string>())};
  for (const auto& [key, value] : expected["hyper"].items()) {
    set_option(setup.settings, key, value.dump());
  }
  std::vector<StepControls> controls;
  for (const double share : expected.value("lr_scale", std::vector<double>(gradients.size(), 1))) {
    controls.push_back(at_rate(setup.settings.lr * share, setup.settings.momentum));
  }

  Rig rig(device, setup);
  rig.optimizer.begin_epoch(controls);
  const double tolerance = all["tolerance"]["float32"];
  for (size_t step = 0; step < gradients.size(); ++step) {
    rig.step({gradients[step]});
    const Values actual = rig.values(0);
    for (size_t index = 0; index < actual.size(); ++index) {
      const double weight = expected["weights"][step][index];
      scale[index] = std::max<float>(std::abs(scale[index]), std::abs(weight));
      ASSERT_NEAR(actual[index], weight, tolerance * scale[index])
          << "weight " << index << " after step " << step + 1;
    }
  }
}

class UpdateRules : public DeviceTest {};

TEST_P(UpdateRules, FollowTheirTrajectories) {
  ASSERT_EQ(trajectories()["cases"].size(), 93);
  for (const json& expected : trajectories()["cases"]) expect_trajectory(device(), expected);
}

RANKFOLD_TEST_ON_EACH_DEVICE(UpdateRules);

TEST(OptimizerDefaults, AreThoseOfTheTrajectories) {
  std::set<std::string> compared;
  for (const json& expected : trajectories()["cases"]) {
    const std::string name = expected["optimizer"];
    if (expected["name"] != name + "/default") continue;
    json defaults;
    for (const auto& [key, value] : options_in_force(optimizer_defaults(name))) {
      defaults[key] = json::parse(value);
    }
    EXPECT_EQ(defaults, expected["hyper"]) << name;
    compared.insert(name);
  }
  EXPECT_EQ(compared.size(), 14);
}

}  // namespace
}  // namespace rankfold::test
