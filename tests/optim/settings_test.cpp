#include "optim/settings.h"

#include <gmock/gmock.h>

#include "core/error.h"

namespace rankfold {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(OptimizerSettings, IgnoreTheCaseOfNamesAndFlags) {
  OptimizerSettings settings = optimizer_defaults("AdamW");
  EXPECT_EQ(settings.name, "adamw");
  set_option(settings, "amsgrad", "True");
  EXPECT_TRUE(settings.amsgrad);
}

TEST(OptimizerSettings, ListTheKnownNamesForAnUnknownOne) {
  EXPECT_THAT([] { optimizer_defaults("lion"); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("'lion'"), HasSubstr("yogipnm"))));
  OptimizerSettings settings = optimizer_defaults("sgd");
  EXPECT_FALSE(has_option(settings, "beta1"));
  EXPECT_THAT([&] { set_option(settings, "beta1", "0.5"); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("'beta1'"), HasSubstr("nesterov"))));
}

TEST(OptimizerSettings, RefuseABadValueAndKeepTheOldOne) {
  const std::pair<const char*, const char*> cases[] = {
      {"beta1", "1"},   {"beta2", "-0.1"},  {"beta0", "-1"},          {"lr", "nan"},
      {"lr", "inf"},    {"lr", "1e999"},    {"lr", "0.1x"},           {"lr", ""},
      {"pnm_lag", "3"}, {"pnm_lag", "1.5"}, {"amsgrad", "maybe"},     {"eps", "0"},
      {"eps", "1e-60"}, {"lr", "0,1"},      {"weight_decay", "-1e-4"}};
  OptimizerSettings settings = optimizer_defaults("diffpnm");
  for (const auto& option : cases) {
    EXPECT_THAT([&] { set_option(settings, option.first, option.second); },
                ThrowsMessage<InputError>(HasSubstr(option.first)))
        << option.second;
  }
  EXPECT_EQ(options_in_force(settings), options_in_force(optimizer_defaults("diffpnm")));
}

TEST(OptimizerSettings, ListValuesThatReadBackExactly) {
  OptimizerSettings settings = optimizer_defaults("adapnm");
  settings.lr = 0.01 / 14;
  settings.pnm_lag = 1;
  OptimizerSettings copy = optimizer_defaults("adapnm");
  for (const auto& [key, value] : options_in_force(settings)) set_option(copy, key, value);
  EXPECT_EQ(copy.lr, settings.lr);
  EXPECT_EQ(copy.pnm_lag, 1);
}

}  // namespace
}  // namespace rankfold
