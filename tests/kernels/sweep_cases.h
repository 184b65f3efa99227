// What the tests of the kernels that sweep over pixels have in common.
#pragma once

#include <numeric>

#include "kernels/conv.h"
#include "support/devices.h"
#include "support/instruction_sets.h"
#include "support/operands.h"

namespace rankfold::test {

class SweepTest : public DeviceTest {
 protected:
  /// Once on CUDA, and once for each instruction set on the CPU.
  template <class Check>
  void for_each_code_path(Check check) const {
    if (device().is_cuda()) return check();
    for_each_instruction_set(check);
  }

  /// Calls `check(fusion)` for each way to lay out and fuse `shape`, in both precisions.
  template <class Check>
  void for_each_fusion(Shape shape, Check check) const {
    for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
      for (const Fusion& fusion : fusions_for(shape.c, dtype)) {
        SCOPED_TRACE(to_string(shape) + " " + to_string(fusion));
        for_each_code_path([&] { check(fusion); });
      }
    }
  }

  Random random{1};
};

/// Small, with sides of at least `least_side`.
inline Shape random_shape(Random& random, int least_side = 2) {
  return {1 + random.below(3), least_side + random.below(8), least_side + random.below(8),
          1 + random.below(40)};
}

/// Any that the kernels accept; it fits sides of 7.
inline ConvGeometry random_geometry(Random& random) {
  const Extent kernel{1 + random.below(7), 1 + random.below(7)};
  return {.kernel = kernel,
          .stride = {1 + random.below(2), 1 + random.below(2)},
          .padding = {random.below(kernel.h), random.below(kernel.w)}};
}

inline double dot(const Array& a, const Array& b) {
  return std::inner_product(a.values.begin(), a.values.end(), b.values.begin(), 0.0);
}

}  // namespace rankfold::test
