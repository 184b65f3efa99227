#include "train/yolo_recipe.h"

#include <gtest/gtest.h>

#include "core/error.h"

namespace rankfold::test {
namespace {

constexpr RecipeJob kVisDrone{.pictures = 6471, .classes = 10, .is_fine_tuning = true};

TEST(YoloRecipe, AutoPicksByTheNumberOfUpdates) {
  const YoloRecipe short_run = choose_recipe({.schedule = {.epochs = 98}}, kVisDrone);
  EXPECT_EQ(short_run.optimizer.name, "adamw");
  EXPECT_DOUBLE_EQ(short_run.schedule.lr0, 0.000714);
  EXPECT_EQ(short_run.schedule.warmup_bias_lr, 0);
  EXPECT_EQ(short_run.schedule.batches_per_epoch, 405);

  const YoloRecipe long_run = choose_recipe({.schedule = {.epochs = 99}}, kVisDrone);
  EXPECT_EQ(long_run.optimizer.name, "sgd");
  EXPECT_TRUE(long_run.optimizer.nesterov);
  EXPECT_EQ(long_run.schedule.lr0, 0.01);
  EXPECT_EQ(long_run.schedule.momentum, 0.937);
}

TEST(YoloRecipe, AValueThatTheUserGaveWins) {
  const YoloRecipe recipe = choose_recipe({.lr = 1e-4,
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

TEST(YoloRecipe, PnmFineTunesMoreGentlyThanItTrains) {
  for (const char* name : {"diffpnm", "yogipnm", "pnmbelief"}) {
    const double fresh = choose_recipe({.optimizer = name}, {400, 10, false}).schedule.lr0;
    EXPECT_LT(choose_recipe({.optimizer = name}, kVisDrone).schedule.lr0, fresh / 2) << name;
  }
}

TEST(YoloRecipe, RefusesWhatItCannotUse) {
  EXPECT_THROW(choose_recipe({.optimizer = "lion"}, kVisDrone), InputError);
  EXPECT_THROW(choose_recipe({.lr = -1}, kVisDrone), InputError);
  EXPECT_THROW(choose_recipe({.optimizer_options = {"beta1"}}, kVisDrone), InputError);
  EXPECT_THROW(choose_recipe({.optimizer = "sgd", .optimizer_options = {"beta2=0.9"}}, kVisDrone),
               InputError);
}

}  // namespace
}  // namespace rankfold::test
