// Between a module's parameters and PyTorch's layout of them.
#pragma once

#include <string>
#include <vector>

#include "core/host_tensor.h"
#include "layers/module.h"

namespace rankfold {

/// Weights become [outputs, inputs, height, width].
StateDict state_of(Module& module);

/// Copies each tensor whose name and shape agree with a parameter's. Returns the names of the
/// parameters for which there was none.
std::vector<std::string> load_matching(Module& module, const StateDict& state);

/// Gives `to` each chain and parameter of `from` whose name and shape agree. Returns the names of
/// the parameters that keep their own values.
std::vector<std::string> transfer_matching(Module& from, Module& to);

/// Leaves out running statistics.
int64_t count_parameters(Module& module);

}  // namespace rankfold
