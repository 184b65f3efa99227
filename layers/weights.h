// A module's parameters on a device, in flat buffers.
#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "core/tensor.h"
#include "layers/module.h"

namespace rankfold {

/// Parameters are ordered by role. Each starts on a multiple of `kAlignment` elements, and the gaps
/// between them hold zeros.
class Weights {
 public:
  static constexpr int kAlignment = 8;

  /// Starts from the parameters' host values. The module must outlive this and keep its structure.
  Weights(Module& module, const Device& device, DType precision);

  Module& module() const { return *module_; }
  const Device& device() const { return device_; }
  DType precision() const { return precision_; }
  const std::vector<Parameter*>& parameters() const { return parameters_; }

  /// The fp32 master values.
  const Tensor& values() const { return values_; }
  /// The values in `precision()`, which convolutions read; `values()` itself in fp32.
  const Tensor& rounded() const { return rounded_; }
  /// A new buffer of fp32 zeros with the same layout, for gradients or optimizer state.
  Tensor make_flat() const;

  /// A parameter's part of any buffer with this layout.
  Tensor part(const Tensor& flat, const Parameter& parameter) const;
  /// The element after the last one with that role.
  int end_of(Role role) const { return role_ends_[static_cast<int>(role)]; }

  void copy_from_module() const;
  void copy_to_module() const;

 private:
  Module* module_;
  Device device_;
  DType precision_;
  std::vector<Parameter*> parameters_;
  std::unordered_map<const Parameter*, int> offsets_;
  std::array<int, kRoles> role_ends_{};
  Tensor values_;
  Tensor rounded_;
};

}  // namespace rankfold
