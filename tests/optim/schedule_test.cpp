#include "optim/schedule.h"

#include <gmock/gmock.h>

#include <cmath>

#include "core/error.h"

namespace rankfold {
namespace {

using testing::ElementsAre;

/// Counted over the whole run.
std::vector<int> updating_batches(const Schedule& schedule) {
  std::vector<int> batches;
  int batch = 0;
  for (int epoch = 0; epoch < schedule.epochs; ++epoch) {
    for (const StepControls& controls : controls_of_epoch(schedule, epoch)) {
      if (controls.updates) batches.push_back(batch);
      ++batch;
    }
  }
  return batches;
}

TEST(Schedule, LowersTheRateOnceAnEpoch) {
  Schedule schedule{.lr0 = 2, .lrf = 0.2, .epochs = 3, .batches_per_epoch = 2, .warmup_epochs = 0};
  EXPECT_FLOAT_EQ(controls_of_epoch(schedule, 0).front().weight_rate, 2);
  EXPECT_FLOAT_EQ(controls_of_epoch(schedule, 2).back().weight_rate, 2 * (0.2 + 0.8 / 3));
  schedule.curve = RateCurve::kCosine;
  for (const StepControls& controls : controls_of_epoch(schedule, 2)) {
    EXPECT_FLOAT_EQ(controls.weight_rate, 2 * (0.2 + 0.8 / 4));
    EXPECT_EQ(controls.norm_scale_rate, controls.weight_rate);
    EXPECT_EQ(controls.bias_rate, controls.weight_rate);
    EXPECT_FLOAT_EQ(controls.momentum, 0.937F);
  }
}

TEST(Schedule, CanStayOrFallInStepsOrFollowEachBatch) {
  Schedule schedule{.lr0 = 1, .lrf = 0, .epochs = 200, .batches_per_epoch = 4, .warmup_epochs = 0};
  const auto last_rate = [&](int epoch) {
    return controls_of_epoch(schedule, epoch).back().weight_rate;
  };
  schedule.curve = RateCurve::kConstant;
  EXPECT_EQ(last_rate(199), 1);
  schedule.curve = RateCurve::kStep;
  for (const auto& [epoch, rate] :
       {std::pair{59, 1.0F}, {60, 0.2F}, {119, 0.2F}, {120, 0.04F}, {160, 0.008F}}) {
    EXPECT_FLOAT_EQ(last_rate(epoch), rate) << epoch;
  }
  schedule.curve = RateCurve::kLinear;
  schedule.is_smooth = true;
  EXPECT_FLOAT_EQ(last_rate(0), 1 - 3 / 800.0F);
}

TEST(Schedule, WarmsUpTowardsTheRateOfTheCurrentEpoch) {
  const Schedule schedule{.lrf = 0, .epochs = 10, .batches_per_epoch = 50};
  const StepControls first = controls_of_epoch(schedule, 0).front();
  EXPECT_THAT(first, testing::FieldsAre(0, 0, 0.1F, 0.8F, true));

  const StepControls halfway = controls_of_epoch(schedule, 1)[25];
  EXPECT_FLOAT_EQ(halfway.weight_rate, 0.009 / 2);
  EXPECT_FLOAT_EQ(halfway.bias_rate, (0.1 + 0.009) / 2);
  EXPECT_FLOAT_EQ(halfway.momentum, (0.8 + 0.937) / 2);
  EXPECT_FLOAT_EQ(controls_of_epoch(schedule, 3).front().bias_rate, 0.007);
}

TEST(Schedule, WarmsUpForAtLeastAHundredBatches) {
  const Schedule schedule{.lrf = 1, .batches_per_epoch = 5};
  EXPECT_FLOAT_EQ(controls_of_epoch(schedule, 5).front().weight_rate, 0.01 / 4);
}

TEST(Schedule, AccumulatesAcrossTheEndsOfEpochs) {
  EXPECT_THAT(updating_batches({.epochs = 3, .batches_per_epoch = 5, .warmup_epochs = 0}),
              ElementsAre(3, 7, 11));
  EXPECT_THAT(updating_batches({.epochs = 3, .batch_size = 200, .warmup_epochs = 0}),
              ElementsAre(0, 1, 2));
}

TEST(Schedule, AccumulatesMoreAsItWarmsUp) {
  // The line from 1 to 4 passes 1.5 after batch 16, is 2.5 at batch 50, where it rounds to the
  // even 2, and passes 3.5 after batch 83.
  std::vector<int> expected;
  for (int batch = 0; batch < 110; batch += batch < 16 ? 1 : batch < 50 ? 2 : batch < 83 ? 3 : 4) {
    expected.push_back(batch);
  }
  EXPECT_EQ(updating_batches({.epochs = 10, .batches_per_epoch = 11}), expected);
}

TEST(Schedule, ScalesWeightDecayByTheSamplesInAnUpdate) {
  EXPECT_DOUBLE_EQ(weight_decay_scale({.batch_size = 16}), 1);
  EXPECT_DOUBLE_EQ(weight_decay_scale({.batch_size = 24}), 72.0 / 64);
  EXPECT_DOUBLE_EQ(weight_decay_scale({.batch_size = 256}), 4);
}

TEST(Schedule, RefusesSettingsThatAreOutOfRange) {
  for (const Schedule& schedule : {Schedule{.lr0 = NAN},
                                   {.lrf = -1},
                                   {.epochs = 0},
                                   {.batch_size = 0},
                                   {.warmup_epochs = -1},
                                   {.momentum = 1}}) {
    EXPECT_THROW(controls_of_epoch(schedule, 0), InputError);
  }
}

}  // namespace
}  // namespace rankfold
