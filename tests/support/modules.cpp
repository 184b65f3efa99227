#include "support/modules.h"

#include "kernels/detection_head.h"
#include "kernels/elementwise.h"

namespace rankfold::test {

void vary_norms(Module& module, Random& random) {
  for (Parameter* parameter : module.parameters()) {
    for (float& value : parameter->values) {
      if (parameter->role == Role::kNormScale) value = random.uniform(0.5F, 1);
      if (parameter->role == Role::kBias) value += random.uniform(-0.3F, 0.3F);
    }
  }
}

reference::NamedValues leaves_of(Module& module) {
  reference::NamedValues leaves;
  for (const Parameter* parameter : module.parameters()) {
    Array array(parameter->shape);
    std::ranges::copy(parameter->values, array.values.begin());
    leaves[parameter->name] = reference::leaf(array);
  }
  return leaves;
}

Tensor keep(Tape& tape, const Activation& activation) {
  Tensor kept =
      Tensor::allocate(tape.device(), activation.shape(), activation.raw.dtype(), Layout::kPadded);
  tape.launch("keep", [=](Binder& bind) {
    return Materialise{.input = activation.read(bind), .output = bind.write(kept)};
  });
  return kept;
}

Tensor to_input(const Device& device, const Array& array, DType dtype) {
  Tensor tensor = Tensor::allocate(device, array.shape, dtype, Layout::kPadded);
  tensor.upload(std::vector<float>(array.values.begin(), array.values.end()));
  return tensor;
}

void shrink_boxes(Module& detector) {
  for (Parameter* parameter : detector.parameters()) {
    const std::string& name = parameter->name;
    if (!name.starts_with("model.22.cv2") || !name.ends_with(".2.bias")) continue;
    for (int index = 0; float& bias : parameter->values) bias = -0.9F * (index++ % kDistanceBins);
  }
}

}  // namespace rankfold::test
