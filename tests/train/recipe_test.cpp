#include "train/recipe.h"

#include <gtest/gtest.h>

#include "core/error.h"

namespace rankfold::test {
namespace {

constexpr RecipeJob kVisDrone{.pictures = 6471, .classes = 10, .is_fine_tuning = true};

TEST(DetectionRecipe, AutoPicksByTheNumberOfUpdates) {
  const TrainingRecipe short_run = detection_recipe({.schedule = {.epochs = 98}}, kVisDrone);
  EXPECT_EQ(short_run.optimizer.name, "adamw");
  EXPECT_DOUBLE_EQ(short_run.schedule.lr0, 0.000714);
  EXPECT_EQ(short_run.schedule.warmup_bias_lr, 0);
  EXPECT_EQ(short_run.schedule.batches_per_epoch, 405);

  const TrainingRecipe long_run = detection_recipe({.schedule = {.epochs = 99}}, kVisDrone);
  EXPECT_EQ(long_run.optimizer.name, "musgd");
  EXPECT_TRUE(long_run.optimizer.nesterov);
  EXPECT_EQ(long_run.schedule.lr0, 0.01);
  EXPECT_EQ(long_run.schedule.momentum, 0.937);
}

TEST(DetectionRecipe, AValueThatTheUserGaveWins) {
  const TrainingRecipe recipe = detection_recipe({.lr = 1e-4,
                                                  .weight_decay = 0,
                                                  .warmup_bias_lr = 0.05,
                                                  .optimizer_options = {"beta1=0.8"},
                                                  .schedule = {.epochs = 10}},
                                                 kVisDrone);
  EXPECT_EQ(recipe.schedule.lr0, 1e-4);
  EXPECT_EQ(recipe.optimizer.weight_decay, 0);
  EXPECT_EQ(recipe.schedule.warmup_bias_lr, 0.05);
  EXPECT_EQ(recipe.optimizer.beta1, 0.8);
}

TEST(DetectionRecipe, PnmFineTunesMoreGentlyThanItTrains) {
  for (const char* name : {"diffpnm", "yogipnm", "pnmbelief"}) {
    const double fresh = detection_recipe({.optimizer = name}, {400, 10, false}).schedule.lr0;
    EXPECT_LT(detection_recipe({.optimizer = name}, kVisDrone).schedule.lr0, fresh / 2) << name;
  }
}

TEST(DetectionRecipe, BiasesStartInProportionToTheRate) {
  const auto start = [](const RecipeRequest& request) {
    return detection_recipe(request, kVisDrone).schedule.warmup_bias_lr;
  };
  EXPECT_DOUBLE_EQ(start({.optimizer = "sgd"}), 0.1);
  EXPECT_DOUBLE_EQ(start({.optimizer = "pnm"}), 0.1);
  EXPECT_DOUBLE_EQ(start({.optimizer = "adamw"}), 0.00714);
  EXPECT_EQ(start({.optimizer = "adamw", .lr = 0}), 0);
}

TEST(DetectionRecipe, RefusesWhatItCannotUse) {
  EXPECT_THROW(detection_recipe({.optimizer = "lion"}, kVisDrone), InputError);
  EXPECT_THROW(detection_recipe({.lr = -1}, kVisDrone), InputError);
  EXPECT_THROW(detection_recipe({.optimizer_options = {"beta1"}}, kVisDrone), InputError);
  EXPECT_THROW(
      detection_recipe({.optimizer = "sgd", .optimizer_options = {"beta2=0.9"}}, kVisDrone),
      InputError);
}

TEST(ClassificationRecipe, IsGentlerAfterAShortWarmUp) {
  RecipeRequest request = usual_classification_request();
  request.schedule.epochs = 10;
  EXPECT_NEAR(classification_recipe(request, {.pictures = 10000}).schedule.lr0, 0.0348, 1e-4);
  request.lr = 0.1;
  EXPECT_EQ(classification_recipe(request, {.pictures = 10000}).schedule.lr0, 0.1);
}

TEST(ClassificationRecipe, IsThePublishedOne) {
  const auto [optimizer, schedule, step] =
      classification_recipe(usual_classification_request(), {.pictures = 50000});
  EXPECT_EQ(optimizer.name, "sgd");
  EXPECT_EQ(optimizer.momentum, 0.9);
  EXPECT_EQ(optimizer.weight_decay * weight_decay_scale(schedule), 5e-4);
  EXPECT_TRUE(step.decays_all);
  EXPECT_EQ(schedule.batches_per_epoch, 391);
  const StepControls halfway = controls_of_epoch(schedule, 100).front();
  EXPECT_FLOAT_EQ(halfway.weight_rate, 0.05F);
  EXPECT_TRUE(halfway.updates);
  EXPECT_LT(controls_of_epoch(schedule, 199).back().weight_rate, 1e-9);
}

}  // namespace
}  // namespace rankfold::test
