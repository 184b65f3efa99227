#include "layers/matrix_products.h"

#include <iterator>

namespace rankfold {

void multiply(Tape& tape, const std::string& name, const std::vector<Product>& products,
              const Tensor& condition) {
  constexpr int kPerLaunch = decltype(MatrixProducts::products)::kCapacity;
  for (auto first = products.begin(), last = first; first != products.end(); first = last) {
    last = std::ranges::next(first, kPerLaunch, products.end());
    tape.launch(name, [condition, group = std::vector(first, last)](Binder& bind) {
      MatrixProducts op{.condition = bind.read<bool>(condition)};
      for (const Product& product : group) {
        op.products.push_back({.left = bind.read<float>(product.left.tensor),
                               .right = bind.read<float>(product.right.tensor),
                               .result = bind.write<float>(product.result.tensor),
                               .rounded_result = bind.write<BFloat16>(product.rounded_result),
                               .left_layout = product.left.layout(),
                               .right_layout = product.right.layout(),
                               .result_layout = product.result.layout(),
                               .rows = product.result.rows,
                               .columns = product.result.columns,
                               .depth = product.left.columns,
                               .batches = product.result.count(),
                               .accumulates = product.accumulates});
      }
      return op;
    });
  }
}

}  // namespace rankfold
