// Checks one convolution against the float64 reference, by any method or kernel.
#pragma once

#include "kernels/cpu/conv_plan.h"
#include "kernels/cuda/conv_tiling.h"
#include "support/devices.h"
#include "support/operands.h"

namespace rankfold::test {

struct ConvCase {
  Shape input;
  int outputs;
  ConvGeometry geometry;
};

inline ConvGeometry square(int side, int stride = 1) { return ConvGeometry::square(side, stride); }

/// Real and awkward shapes, small enough for the reference.
std::vector<ConvCase> conv_cases();
ConvCase random_case(Random& random);
std::string to_string(const ConvCase& c);
Array random_column(int channels, Random& random, float low = -1, float high = 1);

/// A case's operands, on a device and in float64.
struct ConvOperands {
  ConvOperands(const Device& device, const ConvCase& c, const Fusion& fusion, Random& random)
      : input(device, c.input, fusion, random),
        weight(random_array({c.outputs, c.geometry.kernel.h, c.geometry.kernel.w, c.input.c},
                            fusion.dtype, random)),
        weight_tensor(to_tensor(device, weight, fusion.dtype)),
        output_shape(c.geometry.output_shape(c.input, c.outputs)),
        // bf16 rounds a fused operand on its way to the inner product, and then the result. The
        // worst of thousands of sums is off by about one such rounding for each operand.
        tolerance(tolerance_of(fusion.dtype, fusion.pending.empty() ? 1 : 3)) {}

  RandomActivation input;
  Array weight;
  Tensor weight_tensor;
  Shape output_shape;
  double tolerance;
};

/// An operation that the CPU runs by a given method, rather than by the cheapest.
template <class Op>
struct ByMethod : Op {
  std::optional<cpu::ConvMethod> method;

  cpu::ConvPlan plan(Cpu on) const { return cpu::plan_convolution(*this, on, method); }
  friend size_t scratch_bytes(const ByMethod& op, Cpu on) {
    return cpu::scratch_bytes(op.plan(on), on);
  }
  friend void run(const ByMethod& op, Cpu on) { cpu::run(op, op.plan(on), on); }
};

class ConvolutionTest : public DeviceTest {
 protected:
  void check_with_statistics(const ConvCase& c, const Fusion& fusion, Random& random);
  void check_with_epilogue(const ConvCase& c, const Fusion& fusion, Random& random);
  void check_gradients(const ConvCase& c, const Fusion& fusion, Random& random);

  /// If neither is set, the back end chooses.
  std::optional<cpu::ConvMethod> cpu_method;
  std::optional<cuda::ConvKernel> cuda_kernel;
  Random tiling_choice{0};

 private:
  template <class Describe>
  void run_op(Describe describe) const;
};

}  // namespace rankfold::test
