#include "kernels/matmul.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "reference/matmul.h"
#include "sweep_cases.h"

namespace rankfold::test {
namespace {

struct Sizes {
  int rows = 1;
  int columns = 1;
  int depth = 1;
  int batches = 1;
};

/// Matrices between guards, stored by rows or by columns.
class StoredMatrices {
 public:
  StoredMatrices(const Device& device, const Array& values, bool by_columns,
                 DType dtype = DType::kFloat32)
      : by_columns_(by_columns),
        stored_(device, by_columns ? reference::transpose(values) : values, dtype, 1) {}

  const Tensor& tensor() const { return stored_.tensor(); }

  MatrixLayout layout() const {
    const View view = tensor().view();
    const MatrixLayout by_rows{view.stride, 1, view.stride * view.shape.w};
    return by_columns_ ? by_rows.transposed() : by_rows;
  }

  Array download() const {
    return by_columns_ ? reference::transpose(stored_.download()) : stored_.download();
  }

 private:
  bool by_columns_;
  GuardedTensor stored_;
};

/// The five bits of `variant` transpose the three operands, accumulate, and round.
class CheckedProduct {
 public:
  CheckedProduct(const Device& device, Sizes sizes, unsigned variant, Random& random)
      : sizes_(sizes),
        variant_(variant),
        left_values_(matrices(sizes.rows, sizes.depth, random)),
        right_values_(matrices(sizes.depth, sizes.columns, random)),
        before_(matrices(sizes.rows, sizes.columns, random)),
        left_(device, left_values_, has(0)),
        right_(device, right_values_, has(1)),
        result_(device, accumulates() ? before_ : Array(before_.shape, std::nan("")), has(2)),
        rounded_(device, Array(before_.shape), has(2), DType::kBFloat16) {}

  MatrixProduct bind(Binder& bind) const {
    return {.left = bind.read<float>(left_.tensor()),
            .right = bind.read<float>(right_.tensor()),
            .result = bind.write<float>(result_.tensor()),
            .rounded_result = rounds() ? bind.write<BFloat16>(rounded_.tensor()) : nullptr,
            .left_layout = left_.layout(),
            .right_layout = right_.layout(),
            .result_layout = result_.layout(),
            .rows = sizes_.rows,
            .columns = sizes_.columns,
            .depth = sizes_.depth,
            .batches = sizes_.batches,
            .accumulates = accumulates()};
  }

  void expect_done() const {
    SCOPED_TRACE(fmt::format("{} of {}x{}x{}, variant {:05b}", sizes_.batches, sizes_.rows,
                             sizes_.columns, sizes_.depth, variant_));
    Array expected = reference::multiply(left_values_, right_values_);
    if (accumulates()) {
      std::ranges::transform(expected.values, before_.values, expected.values.begin(), std::plus{});
    }
    Array result = result_.download();
    EXPECT_TRUE(is_close(result, expected, tolerance_of(DType::kFloat32)));
    for (double& value : result.values) {
      value = rounds() ? float(BFloat16(static_cast<float>(value))) : 0;
    }
    EXPECT_TRUE(is_close(rounded_.download(), result, 0));
  }

 private:
  bool has(unsigned bit) const { return (variant_ >> bit & 1U) != 0; }
  bool accumulates() const { return has(3); }
  bool rounds() const { return has(4); }

  Array matrices(int rows, int columns, Random& random) const {
    return random_array({sizes_.batches, 1, rows, columns}, DType::kFloat32, random);
  }

  Sizes sizes_;
  unsigned variant_;
  Array left_values_;
  Array right_values_;
  Array before_;
  StoredMatrices left_;
  StoredMatrices right_;
  StoredMatrices result_;
  StoredMatrices rounded_;
};

class Matmul : public SweepTest {
 protected:
  void add(Sizes sizes, unsigned variant) { cases_.emplace_back(sizes, variant); }

  void check_in_one_launch() {
    for_each_code_path([&] {
      std::vector<CheckedProduct> products;
      products.reserve(cases_.size());
      for (const auto& [sizes, variant] : cases_)
        products.emplace_back(device(), sizes, variant, random);
      run_op([&](Binder& bind) {
        MatrixProducts op;
        for (const CheckedProduct& product : products) op.products.push_back(product.bind(bind));
        return op;
      });
      for (const CheckedProduct& product : products) product.expect_done();
    });
    cases_.clear();
  }

 private:
  std::vector<std::pair<Sizes, unsigned>> cases_;
};

TEST_P(Matmul, MatchesTheReferenceOnTheFactorsSizes) {
  for (const Sizes sizes : {Sizes{1152, 64, 128}, Sizes{256, 1152, 64}, Sizes{128, 64, 1152},
                            Sizes{9, 128, 1, 192}, Sizes{9, 1, 128, 192}, Sizes{1, 128, 9, 192}}) {
    for (int trial = 0; trial < 2; ++trial) add(sizes, random.below(32));
  }
  check_in_one_launch();
}

TEST_P(Matmul, MatchesTheReferenceInEveryVariant) {
  for (const Sizes sizes : {Sizes{37, 35, 261}, Sizes{3, 19, 9, 2}}) {
    for (unsigned variant = 0; variant < 32; ++variant) add(sizes, variant);
    check_in_one_launch();
  }
}

TEST_P(Matmul, MatchesTheReferenceOnAFullListOfRandomSizes) {
  const auto size = [&] { return 1 + random.below(random.chance(0.3F) ? 6 : 100); };
  for (int index = 0; index < decltype(MatrixProducts::products)::kCapacity; ++index) {
    const Sizes sizes{size(), size(), size(), 1 + random.below(3)};
    add(sizes, random.below(32));
  }
  check_in_one_launch();
}

RANKFOLD_TEST_ON_EACH_DEVICE(Matmul);

}  // namespace
}  // namespace rankfold::test
