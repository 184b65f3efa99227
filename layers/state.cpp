#include "layers/state.h"

#include "layers/conv.h"

namespace rankfold {
namespace {

std::vector<int64_t> dims_of(const Parameter& parameter) {
  const Shape shape = parameter.shape;
  if (parameter.is_matrix) return {shape.n, shape.c};
  if (parameter.is_weight()) return {shape.n, shape.c, shape.h, shape.w};
  return {shape.c};
}

/// Transposes each of the `rows` x `columns` matrices that `values` holds.
std::vector<float> transpose_each(const std::vector<float>& values, size_t rows, size_t columns) {
  std::vector<float> transposed(values.size());
  for (size_t start = 0; start < values.size(); start += rows * columns) {
    for (size_t row = 0; row < rows; ++row) {
      for (size_t column = 0; column < columns; ++column) {
        transposed[start + column * rows + row] = values[start + row * columns + column];
      }
    }
  }
  return transposed;
}

}  // namespace

StateDict state_of(Module& module) {
  StateDict state;
  for (const Parameter* parameter : module.parameters()) {
    const Shape shape = parameter->shape;
    state[parameter->name] = {dims_of(*parameter),
                              transpose_each(parameter->values, shape.h * shape.w, shape.c)};
  }
  return state;
}

std::vector<std::string> load_matching(Module& module, const StateDict& state) {
  std::vector<std::string> unmatched;
  for (Parameter* parameter : module.parameters()) {
    const auto found = state.find(parameter->name);
    if (found == state.end() || found->second.dims != dims_of(*parameter)) {
      unmatched.push_back(parameter->name);
      continue;
    }
    const Shape shape = parameter->shape;
    parameter->values = transpose_each(found->second.values, shape.c, shape.h * shape.w);
  }
  return unmatched;
}

std::vector<std::string> transfer_matching(Module& from, Module& to) {
  const std::vector<Conv*> sources = from.all<Conv>();
  for (Conv* conv : to.all<Conv>()) {
    for (const Conv* source : sources) {
      if (source->spec().name != conv->spec().name || !conv->can_take(source->links())) continue;
      conv->set_links(source->scheme(), source->links());
    }
  }
  return load_matching(to, state_of(from));
}

int64_t count_parameters(Module& module) {
  int64_t count = 0;
  for (const Parameter* parameter : module.parameters()) {
    if (parameter->role != Role::kStatistic) count += parameter->shape.elements();
  }
  return count;
}

}  // namespace rankfold
