#include "io/pickle_array.h"

#include "core/error.h"

namespace rankfold {
namespace {

/// NumPy 2 renamed `core` to `_core`.
bool is_numpy_call(const PickleValue& value, const std::string& module, std::string_view name) {
  return value.is_call_of("numpy.core." + module, name) ||
         value.is_call_of("numpy._core." + module, name);
}

std::string_view dtype_of(const PickleValue& value) {
  require_input(value.is_call_of("numpy", "dtype"), "found {} in place of a NumPy dtype",
                value.description());
  return value.arguments->item(0).as_string();
}

std::vector<int64_t> shape_of(const PickleValue& value) {
  constexpr size_t kMostAxes = 64;  // NumPy's own limit
  require_input(value.as_sequence().size() <= kMostAxes, "an array has more than {} axes",
                kMostAxes);
  std::vector<int64_t> shape;
  shape.reserve(value.items.size());
  for (const PickleValue* length : value.items) shape.push_back(length->as_integer());
  return shape;
}

}  // namespace

PickledArray as_array(const PickleValue& value) {
  // From protocol 5 on.
  if (is_numpy_call(value, "numeric", "_frombuffer")) {
    const PickleValue& arguments = *value.arguments;
    const std::string_view order = arguments.item(3).as_string();
    require_input(order == "C" || order == "F", "an array's axes are in neither C nor F order");
    return {.dtype = dtype_of(arguments.item(1)),
            .shape = shape_of(arguments.item(2)),
            .is_column_major = order == "F",
            .bytes = arguments.item(0).as_string()};
  }
  require_input(is_numpy_call(value, "multiarray", "_reconstruct") && value.state != nullptr,
                "found {} in place of a NumPy array", value.description());
  const PickleValue& state = *value.state;
  return {.dtype = dtype_of(state.item(2)),
          .shape = shape_of(state.item(1)),
          .is_column_major = state.item(3).as_integer() != 0,
          .bytes = state.item(4).as_string()};
}

}  // namespace rankfold
