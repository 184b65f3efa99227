// Naive MuSGD for one convolution weight, in full precision.
#pragma once

#include "reference/array.h"

namespace rankfold::reference {

struct MuSgd {
  double rate = 0;
  double momentum = 0;
  double weight_decay = 0;
  /// {outputs, height, width, inputs}.
  Array weight;
  Array mean{weight.shape};
  Array velocity{weight.shape};

  void step(const Array& gradient);
};

}  // namespace rankfold::reference
