// Each compiled CUDA convolution kernel, also with tilings that the cost model would not choose.
#include <fmt/core.h>

#include "support/convolution.h"

namespace rankfold::test {
namespace {

class TiledConvolution : public ConvolutionTest {};
INSTANTIATE_TEST_SUITE_P(, TiledConvolution, testing::Values("cuda"),
                         [](const auto& named) { return named.param; });

TEST_P(TiledConvolution, EachKernelMatchesTheReferenceWithRandomTilings) {
  const ConvCase stem{{2, 26, 36, 3}, 16, square(3, 2)};
  const std::vector<ConvCase> all{{{2, 26, 20, 16}, 32, square(3, 2)},
                                  {{3, 17, 21, 16}, 30, square(3)},
                                  {{2, 15, 18, 32}, 64, square(3, 2)},
                                  {{2, 19, 23, 96}, 64, square(1)},
                                  {{5, 6, 6, 60}, 72, square(3)}};
  Random random(4);
  for (const cuda::ConvKernel& kernel : cuda::kConvKernels) {
    cuda_kernel = kernel;
    for (int draw = 0; draw < (is_simulated() ? 3 : 20); ++draw) {
      const bool is_stem = draw == 0 && (kernel.pass == cuda::ConvPass::kForward ||
                                         kernel.pass == cuda::ConvPass::kWeightGradient);
      const ConvCase& c = is_stem ? stem : all[random.below(static_cast<int>(all.size()))];
      const Fusion fusion = fusions_for(c.input.c, kernel.dtype)[is_stem ? 0 : random.below(4)];
      tiling_choice = Random(random.bits());
      SCOPED_TRACE(fmt::format("kernel {}, draw {}: {}; {}", &kernel - cuda::kConvKernels.data(),
                               draw, to_string(c), test::to_string(fusion)));
      if (kernel.pass == cuda::ConvPass::kForward) {
        check_with_statistics(c, fusion, random);
        check_with_epilogue(c, fusion, random);
      } else {
        check_gradients(c, fusion, random);
      }
      if (HasFailure()) return;
    }
  }
}

}  // namespace
}  // namespace rankfold::test
