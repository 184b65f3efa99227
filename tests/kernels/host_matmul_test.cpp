#include "kernels/host_matmul.h"

#include <array>

#include "support/arrays.h"
#include "support/instruction_sets.h"

namespace rankfold::test {
namespace {

HostMatrixView view_of(const Array& array, int rows, int columns, bool column_major) {
  if (column_major) return {array.values.data(), rows, columns, 1, rows};
  return {array.values.data(), rows, columns, columns, 1};
}

TEST(HostMatmul, AddsTheProductForAnySizesAndStrides) {
  Random random(1);
  // Past the ends of a tile, a panel and a block.
  for (const auto& [rows, columns, depth] :
       {std::array{1, 1, 1}, {7, 19, 300}, {151, 33, 5}, {12, 16, 0}}) {
    const Array left_values = random_array({.w = rows, .c = depth}, DType::kFloat32, random);
    const Array right_values = random_array({.w = depth, .c = columns}, DType::kFloat32, random);
    const Array before = random_array({.w = rows, .c = columns}, DType::kFloat32, random);
    for (const int layouts : {0, 1, 2, 3}) {
      const HostMatrixView left = view_of(left_values, rows, depth, layouts / 2 == 1);
      const HostMatrixView right = view_of(right_values, depth, columns, layouts % 2 == 1);
      Array expected = before;
      for (int index = 0; index < rows * columns; ++index) {
        for (int k = 0; k < depth; ++k) {
          expected.values[index] += left(index / columns, k) * right(k, index % columns);
        }
      }
      for_each_instruction_set([&] {
        Array actual = before;
        add_product(left, right, actual.values.data());
        EXPECT_TRUE(is_close(actual, expected, 1e-13));
      });
    }
  }
}

}  // namespace
}  // namespace rankfold::test
