// The only way from a tensor to a kernel argument, so that the planner sees every access.
#pragma once

#include <vector>

#include "core/tensor.h"

namespace rankfold {

struct Access {
  Region region;
  bool writes = false;
};

/// An undefined tensor gives an empty view or a null pointer, for optional operands.
class Binder {
 public:
  View read(const Tensor& tensor) { return note(tensor, false); }

  /// Also for a tensor that is both read and written.
  View write(const Tensor& tensor) { return note(tensor, true); }

  template <class T>
  const T* read(const Tensor& tensor) {
    return read(tensor).as<const T>();
  }
  template <class T>
  T* write(const Tensor& tensor) {
    return write(tensor).as<T>();
  }

  const std::vector<Access>& accesses() const { return accesses_; }

 private:
  View note(const Tensor& tensor, bool writes) {
    if (tensor) accesses_.push_back({tensor.region(), writes});
    return tensor.view();
  }

  std::vector<Access> accesses_;
};

}  // namespace rankfold
