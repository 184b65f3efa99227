// The data gradient: a correlation of the output's gradient with the transposed weights, phase by
// phase. A block owns a slice of the inputs and every `workers`-th tile of pixels.
#include "kernels/cuda/conv_dispatch.cuh"
#include "kernels/cuda/conv_epilogues.cuh"

namespace rankfold::cuda {
namespace {

template <class F, int kRows, int kColumns, int kThreads>
__global__ void __launch_bounds__(kThreads, 1)
    conv_data_gradient(const __grid_constant__ ConvPlan plan,
                       const __grid_constant__ ConvBackward op, const ConvPartials partials) {
  constexpr WarpShape kShape{kRows, kColumns};
  using Body = Correlator<F, kShape, true>;
  const Block block{plan};
  const StagedGradient<F> gradient(block, op.output_gradient, 0);
  const Body body(block, op.weight);
  SinkWriter<F, kShape> writer(block, op);
  typename Body::Sums sums = {};

  body.fetch_kept_weights();
  run_pipeline(
      plan.schedule,
      [&] {
        gradient.set_up();
        writer.set_up();
      },
      [&](const Step& step) {
        gradient.fetch(step);
        body.fetch_weights_of(step);
        writer.prefetch_earlier(step);
        writer.prefetch_raw(step);
      },
      [&](const Step& step) { gradient.prepare(step); },
      [&](const Step& step) {
        body.compute(step, sums,
                     [&](const auto& results, int phase) { writer.write(results, step, phase); });
      });
  writer.store_sums(partials.channels);
}

}  // namespace

void launch_data_gradient(const ConvPlan& plan, const ConvBackward& op,
                          const ConvPartials& partials, Cuda on) {
  const auto instance = []<int kKernel>(KernelIndex<kKernel>) {
    constexpr WarpShape kShape = kConvKernels[kKernel].correlation;
    return conv_data_gradient<FormatOf<kKernel>, kShape.rows, kShape.columns,
                              kMostThreads<kKernel>>;
  };
  dispatch<ConvPass::kDataGradient>(instance, plan, op, partials, on);
}

}  // namespace rankfold::cuda
