// Between a module on a device and the float64 reference.
#pragma once

#include "layers/activation.h"
#include "layers/weights.h"
#include "reference/yolov8.h"
#include "support/arrays.h"

namespace rankfold::test {

/// Gives every batch norm uneven scales and shifts, so that no error cancels.
void vary_norms(Module& module, Random& random);

reference::NamedValues leaves_of(Module& module);

/// Records copying an activation's values to a tensor that outlasts the replay.
Tensor keep(Tape& tape, const Activation& activation);

/// A padded tensor, as a model's input is.
Tensor to_input(const Device& device, const Array& array, DType dtype);

/// A fresh detector's boxes are 15 cells wide, and overlap small objects too little to get targets.
void shrink_boxes(Module& detector);

}  // namespace rankfold::test
