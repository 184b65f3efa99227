#include "reference/conv.h"

#include <numeric>

#include "support/convolution.h"

namespace rankfold::test {
namespace {

class Convolution : public ConvolutionTest {
 protected:
  /// Calls `check` for each case, precision and kind of fusion, and for some random cases.
  template <class Check>
  void for_each_case(Check check) {
    Random random(1);
    std::vector<ConvCase> all = conv_cases();
    for (int extra = 0; extra < (is_simulated() ? 6 : 30); ++extra) {
      all.push_back(random_case(random));
    }
    for (const ConvCase& c : all) {
      for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
        for (const Fusion& fusion : fusions_for(c.input.c, dtype)) {
          SCOPED_TRACE(to_string(c) + "; " + test::to_string(fusion));
          check(c, fusion, random);
          if (HasFailure()) return;
        }
      }
    }
  }
};
RANKFOLD_TEST_ON_EACH_DEVICE(Convolution);

TEST_P(Convolution, ForwardWithStatisticsMatchesTheReference) {
  for_each_case([&](auto&&... arguments) { check_with_statistics(arguments...); });
}

TEST_P(Convolution, ForwardWithAnEpilogueMatchesTheReference) {
  for_each_case([&](auto&&... arguments) { check_with_epilogue(arguments...); });
}

TEST_P(Convolution, GradientsMatchTheReference) {
  for_each_case([&](auto&&... arguments) { check_gradients(arguments...); });
}

double dot(const Array& a, const Array& b) {
  return std::inner_product(a.values.begin(), a.values.end(), b.values.begin(), 0.0);
}

TEST(ReferenceGradients, OfConvolutionNormAndActivationMatchFiniteDifferences) {
  Random random(2);
  for (const bool depthwise : {false, true}) {
    for (const ConvGeometry& geometry : {square(1), square(3), square(3, 2)}) {
      const Array input = random_array({2, 5, 4, 3}, DType::kFloat32, random);
      const Array weight = random_array(
          {3, geometry.kernel.h, geometry.kernel.w, depthwise ? 1 : 3}, DType::kFloat32, random);
      const reference::Norm norm{random_column(3, random), random_column(3, random),
                                 depthwise ? Nonlinearity::kRelu : Nonlinearity::kSilu};
      const Array raw = reference::conv(input, weight, geometry, depthwise);
      const Array probe = random_array(raw.shape, DType::kFloat32, random);
      const auto objective = [&](const Array& x, const Array& w, const Array& gamma,
                                 const Array& beta) {
        return dot(probe, reference::batch_norm(reference::conv(x, w, geometry, depthwise),
                                                {gamma, beta, norm.nonlinearity}));
      };

      const auto of_norm = reference::batch_norm_backward(raw, norm, probe);
      const auto of_conv =
          reference::conv_backward(input, weight, of_norm.raw, geometry, depthwise);
      const std::vector<Array> point{input, weight, norm.gamma, norm.beta};
      const std::vector<Array> analytic{of_conv.input, of_conv.weight, of_norm.gamma, of_norm.beta};
      for (size_t argument = 0; argument < point.size(); ++argument) {
        const auto along = [&](const Array& moved) {
          std::vector<Array> at = point;
          at[argument] = moved;
          return objective(at[0], at[1], at[2], at[3]);
        };
        EXPECT_TRUE(is_close(analytic[argument], numerical_gradient(along, point[argument]), 1e-5));
      }
    }
  }
}

}  // namespace
}  // namespace rankfold::test
