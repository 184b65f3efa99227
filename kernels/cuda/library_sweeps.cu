// Sweeps (kernels/cuda/sweep.cuh) that touch each byte once.
#include "kernels/cuda/library_sweeps.h"
#include "kernels/cuda/sweep.cuh"

namespace rankfold::cuda {
namespace {

constexpr int kInFlight = 4;

/// The lanes' part of a row with a float for each channel, or `otherwise` if there is no row.
template <class L>
__device__ typename L::Values row_or(L lanes, const float* row, float otherwise = 0.0F) {
  return row ? lanes.parameters(row, (1U << lanes.count) - 1) : typename L::Values(otherwise);
}

template <class L>
__global__ void __launch_bounds__(kSweepThreads, kSweepBlocksPerSm)
    sweep_epilogue(const View sums, const ConvEpilogue epilogue, const View output) {
  using Values = typename L::Values;
  const L lanes = own_lanes<L>(output.shape.c);
  if (lanes.count <= 0) return;
  const Values scale = row_or(lanes, epilogue.scale, 1.0F);
  const Values shift = row_or(lanes, epilogue.shift);

  struct Fetched {
    typename L::Packed sum;
    typename L::Packed residual;
  };
  const auto fetch = [&](int pixel) {
    Fetched fetched{.sum = lanes.load(sums, pixel)};
    if (epilogue.residual) fetched.residual = lanes.load(epilogue.residual, pixel);
    return fetched;
  };
  for_own_pixels<kInFlight>(output.shape, fetch, [&](int pixel, const Fetched& fetched) {
    const Values z = mul_add(scale, Values(fetched.sum), shift);
    lanes.write(math::activate(epilogue.nonlinearity, z) + Values(fetched.residual), output, pixel);
  });
}

template <class L>
__global__ void __launch_bounds__(kSweepThreads, kSweepBlocksPerSm)
    sweep_addition(const View totals, const View terms) {
  using Totals = Packet<float, L::kSize>;
  const L lanes = own_lanes<L>(terms.shape.c);
  if (lanes.count <= 0) return;

  struct Fetched {
    Totals total;
    typename L::Packed term;
  };
  const auto fetch = [&](int pixel) {
    return Fetched{lanes.template load<float>(totals, pixel), lanes.load(terms, pixel)};
  };
  for_own_pixels<kInFlight>(terms.shape, fetch, [&](int pixel, const Fetched& fetched) {
    lanes.store(Totals::of(fetched.total.widen() + fetched.term.widen()), totals, pixel);
  });
}

}  // namespace

void apply_epilogue(const View& sums, const ConvEpilogue& epilogue, const View& output, Cuda on) {
  with_lanes({sums, epilogue.residual, output}, [&]<class L>(L) {
    launch(sweep_epilogue<L>, sweep_grid<L>(output.shape, on), on, sums, epilogue, output);
  });
}

void add_to_floats(float* totals, const View& terms, Cuda on) {
  const View as_view{totals, terms.shape, terms.stride, DType::kFloat32};
  with_lanes({terms, as_view}, [&]<class L>(L) {
    launch(sweep_addition<L>, sweep_grid<L>(terms.shape, on), on, as_view, terms);
  });
}

}  // namespace rankfold::cuda
