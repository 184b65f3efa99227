#include "layers/weights.h"

#include <limits>

#include "core/error.h"

namespace rankfold {

Weights::Weights(Module& module, const Device& device, DType precision)
    : module_(&module), device_(device), precision_(precision), parameters_(module.parameters()) {
  int64_t size = 0;
  for (int role = 0; role < kRoles; ++role) {
    for (const Parameter* parameter : parameters_) {
      if (parameter->role != static_cast<Role>(role)) continue;
      offsets_[parameter] = static_cast<int>(size);
      size += round_up<int64_t>(parameter->shape.elements(), kAlignment);
    }
    require(size <= std::numeric_limits<int>::max(), "weights: {} values are too many", size);
    role_ends_[role] = static_cast<int>(size);
  }
  values_ = make_flat();
  rounded_ =
      precision == DType::kFloat32 ? values_ : Tensor::allocate(device, values_.shape(), precision);
  copy_from_module();
}

Tensor Weights::make_flat() const {
  return Tensor::allocate(device_, {.c = role_ends_.back()}, DType::kFloat32);
}

Tensor Weights::part(const Tensor& flat, const Parameter& parameter) const {
  const auto offset = offsets_.find(&parameter);
  require(offset != offsets_.end(), "weights: {} belongs to another module", parameter.name);
  return flat.window(offset->second, parameter.shape);
}

void Weights::copy_from_module() const {
  std::vector<float> flat(role_ends_.back());
  for (const Parameter* parameter : parameters_) {
    require(std::ssize(parameter->values) == parameter->shape.elements(),
            "weights: {} was neither initialised nor loaded", parameter->name);
    std::ranges::copy(parameter->values, flat.begin() + offsets_.at(parameter));
  }
  values_.upload(flat);
  if (precision_ != DType::kFloat32) rounded_.upload(flat);
}

void Weights::copy_to_module() const {
  const std::vector<float> flat = values_.download();
  for (Parameter* parameter : parameters_) {
    const auto first = flat.begin() + offsets_.at(parameter);
    parameter->values.assign(first, first + parameter->shape.elements());
  }
}

}  // namespace rankfold
