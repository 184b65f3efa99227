#include "kernels/conv_cost.h"

namespace rankfold {
namespace {

struct Prices {
  double per_value_moved;
  double per_depthwise_product;
  double per_dense_product = 1;
};

double cost(const ConvProblem& problem, bool depthwise, Prices prices) {
  const Shape output = problem.geometry.output_shape(problem.input, problem.outputs);
  const double per_tap =
      depthwise ? prices.per_depthwise_product : prices.per_dense_product * problem.input.c;
  return static_cast<double>(output.elements()) * problem.geometry.taps() * per_tap +
         static_cast<double>(problem.input.elements() + output.elements()) * prices.per_value_moved;
}

}  // namespace

double estimated_cost(const ConvProblem& problem, bool depthwise, Cpu /*on*/) {
  const bool uses_winograd = problem.geometry == ConvGeometry::square(3);
  return cost(problem, depthwise,
              {.per_value_moved = 12,
               .per_depthwise_product = 3,
               .per_dense_product = uses_winograd ? 0.45 : 1});
}

double estimated_cost(const ConvProblem& problem, bool depthwise, Cuda /*on*/) {
  // Tensor cores do about 200 products while memory delivers one bf16 value; plain cores do 20.
  const bool uses_tensor_cores = problem.dtype != DType::kFloat32;
  return cost(problem, depthwise,
              uses_tensor_cores ? Prices{.per_value_moved = 200, .per_depthwise_product = 10}
                                : Prices{.per_value_moved = 30, .per_depthwise_product = 1});
}

}  // namespace rankfold
