#include "layers/module.h"

namespace rankfold {

std::vector<Parameter*> Module::parameters() {
  std::vector<Parameter*> found;
  for (Module* module : all<Module>()) {
    std::ranges::copy(module->own_parameters(), std::back_inserter(found));
  }
  return found;
}

}  // namespace rankfold
