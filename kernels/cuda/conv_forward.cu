// The forward pass: a correlation of the activated input. A block owns a slice of the outputs and
// every `workers`-th tile of pixels.
#include "kernels/cuda/conv_dispatch.cuh"
#include "kernels/cuda/conv_epilogues.cuh"

namespace rankfold::cuda {
namespace {

template <class F, int kRows, int kColumns, int kThreads, bool kIsRaw>
__global__ void __launch_bounds__(kThreads, 1)
    conv_forward(const __grid_constant__ ConvPlan plan, const __grid_constant__ ConvForward op,
                 const ConvPartials partials) {
  constexpr WarpShape kShape{kRows, kColumns};
  using Body = Correlator<F, kShape, false>;
  const Block block{plan};
  const StagedInput<F> input(block, op.input, 0);
  const Body body(block, op.weight);
  std::conditional_t<kIsRaw, RawWriter<F, kShape>, EpilogueWriter<F, kShape>> writer(block, op);
  typename Body::Sums sums = {};

  body.fetch_kept_weights();
  run_pipeline(
      plan.schedule,
      [&] {
        input.set_up();
        writer.set_up();
      },
      [&](const Step& step) {
        input.fetch(step);
        body.fetch_weights_of(step);
        writer.prefetch(step);
      },
      [&](const Step& step) { input.prepare(step); },
      [&](const Step& step) {
        body.compute(step, sums, [&](const auto& results, int) { writer.write(results, step); });
      });
  writer.store_sums(partials.channels);
}

}  // namespace

void launch_forward(const ConvPlan& plan, const ConvForward& op, const ConvPartials& partials,
                    Cuda on) {
  const auto instance = [&]<int kKernel>(KernelIndex<kKernel>) {
    constexpr WarpShape kShape = kConvKernels[kKernel].correlation;
    using F = FormatOf<kKernel>;
    return op.batch_norm
               ? conv_forward<F, kShape.rows, kShape.columns, kMostThreads<kKernel>, true>
               : conv_forward<F, kShape.rows, kShape.columns, kMostThreads<kKernel>, false>;
  };
  dispatch<ConvPass::kForward>(instance, plan, op, partials, on);
}

}  // namespace rankfold::cuda
