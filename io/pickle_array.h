// NumPy's arrays, as they appear in a pickle.
#pragma once

#include "io/pickle.h"

namespace rankfold {

/// As the pickle states it: the caller checks that the type, the shape and the bytes agree.
struct PickledArray {
  /// NumPy's code, such as "u1" or "f4".
  std::string_view dtype;
  std::vector<int64_t> shape;
  bool is_column_major = false;
  std::string_view bytes;
};

/// Throws `InputError` if `value` is not an array. The result points into the pickle.
PickledArray as_array(const PickleValue& value);

}  // namespace rankfold
