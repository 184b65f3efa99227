// Every optimizer: its update rule, its name and its options.
#pragma once

#include <string_view>

#include "kernels/math/update_rules.h"

namespace rankfold {

struct OptimizerRow {
  std::string_view name;
  /// All the options that it has, each as key=default.
  std::string_view options;
  /// Moves each kernel and factor along its orthogonalised momentum before the rule's own update.
  bool orthogonalises = false;
};

/// Calls `row(rule, OptimizerRow)` for each optimizer.
template <class Row>
void for_each_optimizer(const Row& row) {
  // clang-format off
  row(math::Sgd{},         {"sgd",          "lr=1e-2 momentum=0.9 nesterov=false weight_decay=0 decoupled=false"});
  row(math::RmsProp{},     {"rmsprop",      "lr=1e-3 momentum=0 beta2=0.99 eps=1e-8 weight_decay=0 decoupled=false"});
  row(math::Adam{},        {"adam",         "lr=1e-3 beta1=0.9 beta2=0.999 eps=1e-8 amsgrad=false weight_decay=0 decoupled=false"});
  row(math::Adam{},        {"adamw",        "lr=1e-3 beta1=0.9 beta2=0.999 eps=1e-8 amsgrad=false weight_decay=1e-2 decoupled=true"});
  row(math::DiffGrad{},    {"diffgrad",     "lr=1e-3 beta1=0.9 beta2=0.999 eps=1e-8 amsgrad=false weight_decay=0 decoupled=false"});
  row(math::Yogi{},        {"yogi",         "lr=1e-3 beta1=0.9 beta2=0.999 eps=1e-8 amsgrad=false weight_decay=0 decoupled=false"});
  row(math::AdaBelief{},   {"adabelief",    "lr=1e-3 beta1=0.9 beta2=0.999 eps=1e-16 amsgrad=false weight_decay=0 decoupled=true"});
  row(math::EAdam{},       {"eadam",        "lr=1e-3 beta1=0.9 beta2=0.999 eps=1e-8 amsgrad=false weight_decay=0 decoupled=false"});
  row(math::Pnm{},         {"pnm",          "lr=1 beta0=1 beta1=0.9 pnm_lag=2 weight_decay=0 decoupled=true"});
  row(math::AdaPnm{},      {"adapnm",       "lr=1e-3 beta0=1 beta1=0.9 beta2=0.999 pnm_lag=2 eps=1e-8 amsgrad=true weight_decay=0 decoupled=true"});
  row(math::DiffPnm{},     {"diffpnm",      "lr=1e-2 beta0=1 beta1=0.9 beta2=0.999 pnm_lag=2 eps=1e-8 amsgrad=true weight_decay=0 decoupled=true"});
  row(math::YogiPnm{},     {"yogipnm",      "lr=1e-2 beta0=1 beta1=0.9 beta2=0.999 pnm_lag=2 eps=1e-8 amsgrad=true weight_decay=0 decoupled=true"});
  row(math::PnmBelief{},   {"pnmbelief",    "lr=1e-2 beta0=1 beta1=0.9 beta2=0.999 pnm_lag=2 eps=1e-8 amsgrad=true weight_decay=0 decoupled=true"});
  row(math::EpsMomentum{}, {"eps-momentum", "lr=0.1 beta1=0.8 eps=1e-8 weight_decay=0 decoupled=false"});
  row(math::Sgd{},         {"musgd",        "lr=1e-2 momentum=0.9 nesterov=true weight_decay=0 decoupled=false", true});
  // clang-format on
}

/// Calls `body(rule, OptimizerRow)` for the optimizer of that name, if there is one.
template <class Body>
void with_optimizer(std::string_view name, const Body& body) {
  for_each_optimizer([&](auto rule, const OptimizerRow& row) {
    if (row.name == name) body(rule, row);
  });
}

}  // namespace rankfold
