// Both gradients from one reading of the operands, for thin layers, where memory traffic is all
// that counts. A block owns a slice of the inputs with all outputs, and every `workers`-th tile of
// pixels; its weights and their gradient stay on chip throughout.
#include "kernels/cuda/conv_dispatch.cuh"
#include "kernels/cuda/conv_epilogues.cuh"
#include "kernels/cuda/conv_outer_product.cuh"

namespace rankfold::cuda {
namespace {

template <class F, int kRows, int kColumns, int kOutputs, int kUnits, int kThreads>
__global__ void __launch_bounds__(kThreads, 1)
    conv_both_gradients(const __grid_constant__ ConvPlan plan,
                        const __grid_constant__ ConvBackward op, const ConvPartials partials) {
  constexpr WarpShape kShape{kRows, kColumns};
  using Body = Correlator<F, kShape, true>;
  const Block block{plan};
  const StagedInput<F> input(block, op.input, static_cast<int>(blockIdx.x) * plan.outer.inputs);
  const StagedGradient<F> gradient(block, op.output_gradient, 0);
  const Body body(block, op.weight);
  SinkWriter<F, kShape> writer(block, op);
  OuterMultiplier<F, WarpShape{kOutputs, kUnits}> outer(block);

  body.fetch_kept_weights();
  run_pipeline(
      plan.schedule,
      [&] {
        input.set_up();
        gradient.set_up();
        writer.set_up();
      },
      [&](const Step& step) {
        input.fetch(step);
        gradient.fetch(step);
        writer.prefetch_earlier(step);
      },
      [&](const Step& step) {
        input.prepare(step);
        gradient.prepare(step);
      },
      [&](const Step& step) {
        if (warp_index() < plan.correlation.warps.count()) {
          typename Body::Sums sums = {};
          body.compute(step, sums,
                       [&](const auto& results, int phase) { writer.write(results, step, phase); });
        }
        outer.compute(step);
      });
  writer.store_sums(partials.channels);
  outer.store(reinterpret_cast<float4*>(partials.weights));
}

}  // namespace

void launch_both_gradients(const ConvPlan& plan, const ConvBackward& op,
                           const ConvPartials& partials, Cuda on) {
  const auto instance = []<int kKernel>(KernelIndex<kKernel>) {
    constexpr ConvKernel kOwn = kConvKernels[kKernel];
    return conv_both_gradients<FormatOf<kKernel>, kOwn.correlation.rows, kOwn.correlation.columns,
                               kOwn.outer.rows, kOwn.outer.columns, kMostThreads<kKernel>>;
  };
  dispatch<ConvPass::kBothGradients>(instance, plan, op, partials, on);
}

}  // namespace rankfold::cuda
