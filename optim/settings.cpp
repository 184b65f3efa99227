#include "optim/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cfloat>
#include <charconv>
#include <sstream>
#include <variant>

#include "core/error.h"
#include "kernels/optimizer_table.h"

namespace rankfold {
namespace {

using Options = std::vector<std::pair<std::string, std::string>>;

struct Option {
  std::string_view key;
  std::variant<double OptimizerSettings::*, int OptimizerSettings::*, bool OptimizerSettings::*>
      member;
  /// Inclusive, and the same in words.
  double lowest = 0;
  double highest = 1;
  std::string_view expected = "true or false";
};

constexpr double kBelowOne = 1 - DBL_EPSILON / 2;
constexpr std::string_view kFraction = "a number from 0 up to, but not including, 1";
constexpr std::string_view kNotNegative = "a finite number, 0 or more";

constexpr Option kOptions[] = {
    {"lr", &OptimizerSettings::lr, 0, FLT_MAX, kNotNegative},
    {"momentum", &OptimizerSettings::momentum, 0, kBelowOne, kFraction},
    {"beta0", &OptimizerSettings::beta0, 0, FLT_MAX, kNotNegative},
    {"beta1", &OptimizerSettings::beta1, 0, kBelowOne, kFraction},
    {"beta2", &OptimizerSettings::beta2, 0, kBelowOne, kFraction},
    {"eps", &OptimizerSettings::eps, 0, FLT_MAX, kNotNegative},
    {"weight_decay", &OptimizerSettings::weight_decay, 0, FLT_MAX, kNotNegative},
    {"pnm_lag", &OptimizerSettings::pnm_lag, 1, 2, "1 or 2"},
    {"decoupled", &OptimizerSettings::decoupled},
    {"nesterov", &OptimizerSettings::nesterov},
    {"amsgrad", &OptimizerSettings::amsgrad},
};

/// Where eps guards a division it must survive in a float, or a zero gradient would give NaN.
constexpr double kLeastGuardingEps = 1e-30;

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = std::tolower(static_cast<unsigned char>(letter));
  return lower;
}

Options defaults_of(std::string_view name) {
  Options defaults;
  with_optimizer(name, [&](auto /*rule*/, const OptimizerRow& row) {
    std::istringstream words{std::string(row.options)};
    for (std::string key, value; std::getline(words >> std::ws, key, '=') >> value;) {
      defaults.emplace_back(key, value);
    }
  });
  require_input(!defaults.empty(), "unknown optimizer '{}'; choose from {}", name,
                fmt::join(optimizer_names(), ", "));
  return defaults;
}

std::vector<std::string> keys_of(std::string_view name) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : defaults_of(name)) keys.push_back(key);
  return keys;
}

const Option& option_named(std::string_view key) {
  return *std::ranges::find(kOptions, key, &Option::key);
}

template <class Number>
bool parse(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

bool parse(std::string_view text, bool& flag) {
  const std::string word = lower_case(text);
  flag = word == "true" || word == "1";
  return flag || word == "false" || word == "0";
}

std::string value_of(const OptimizerSettings& settings, const Option& option) {
  return std::visit([&](auto member) { return fmt::format("{}", settings.*member); },
                    option.member);
}

}  // namespace

std::vector<std::string> optimizer_names() {
  std::vector<std::string> names;
  for_each_optimizer([&](auto /*rule*/, const OptimizerRow& row) { names.emplace_back(row.name); });
  return names;
}

OptimizerSettings optimizer_defaults(std::string_view name) {
  OptimizerSettings settings;
  settings.name = lower_case(name);
  for (const auto& [key, value] : defaults_of(settings.name)) set_option(settings, key, value);
  return settings;
}

bool has_option(const OptimizerSettings& settings, std::string_view key) {
  return std::ranges::count(keys_of(settings.name), key) > 0;
}

void set_option(OptimizerSettings& settings, std::string_view key, std::string_view value) {
  require_input(has_option(settings, key), "optimizer {} has no option '{}'; it has {}",
                settings.name, key, fmt::join(keys_of(settings.name), ", "));
  const Option& option = option_named(key);
  const bool guards_division = key == "eps" && has_option(settings, "beta2");
  const auto set = [&]<class Value>(Value OptimizerSettings::* member) {
    Value parsed{};
    require_input(parse(value, parsed) && option.lowest <= parsed && parsed <= option.highest,
                  "optimizer {}: {} is '{}', but must be {}", settings.name, key, value,
                  option.expected);
    require_input(!guards_division || parsed >= kLeastGuardingEps,
                  "optimizer {}: eps is '{}', but guards a division and must be at least {}",
                  settings.name, value, kLeastGuardingEps);
    settings.*member = parsed;
  };
  std::visit(set, option.member);
}

Options options_in_force(const OptimizerSettings& settings) {
  Options options = defaults_of(settings.name);
  for (auto& [key, value] : options) value = value_of(settings, option_named(key));
  return options;
}

OptimizerSettings checked(const OptimizerSettings& settings) {
  OptimizerSettings result = optimizer_defaults(settings.name);
  for (const auto& [key, value] : options_in_force(settings)) set_option(result, key, value);
  return result;
}

StepSettings checked(const StepSettings& step) {
  require_input(step.clip_norm >= 0, "the gradient's clipping norm is {}, but must be 0 or more",
                step.clip_norm);
  require_input(step.statistic_momentum >= 0 && step.statistic_momentum <= 1,
                "batch norm's momentum is {}, but must be from 0 to 1", step.statistic_momentum);
  require_input(step.average_decay >= 0 && step.average_decay <= 1 && step.average_ramp > 0,
                "the weight average has decay {} and ramp {}, but needs a decay from 0 to 1 and a "
                "positive ramp",
                step.average_decay, step.average_ramp);
  return step;
}

}  // namespace rankfold
