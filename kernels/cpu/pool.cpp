// Max pooling (kernels/math/pool.h). Windows overlap, so comparisons limit it, not memory.
//
// Forward, a task owns one column of a band of output rows, and the bests of its rows lie on the
// stack.
#include "kernels/math/pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/sweep.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN void pool_column(const MaxPoolForward& op, const math::PoolBand& band, math::Pixel at) {
  math::PoolCandidate<Floats> row_bests[math::PoolBand::kMostInputRows];
  const auto row_best = [&](int row) -> auto& { return row_bests[row - band.input_rows.begin]; };
  for (int channel = 0; channel < op.output.shape.c; channel += kLanes) {
    const auto lanes = Lanes<T>::from(channel, op.output.shape.c);
    const auto norm = lanes.pending_norm(op.input);
    for (at.row = band.input_rows.begin; at.row < band.input_rows.end; ++at.row) {
      row_best(at.row) = math::best_of_row(op, lanes, norm, at);
    }
    for (at.row = band.output_rows.begin; at.row < band.output_rows.end; ++at.row) {
      math::write_best_of_rows(op, lanes, row_best, at);
    }
  }
}

void max_pool_forward(const MaxPoolForward& op, Cpu on) {
  const Shape tasks{op.output.shape.n, math::PoolBand::count(op), op.output.shape.w};
  const auto work =
      op.output.dtype == DType::kBFloat16 ? pool_column<BFloat16> : pool_column<float>;
  parallel_for(on, tasks.pixels(), [&](int64_t task, int /*thread*/) {
    const math::Pixel at = math::pixel_at(tasks, static_cast<int>(task));
    work(op, math::PoolBand(op, at.row), at);
  });
}

void max_pool_backward(const MaxPoolBackward& op, Cpu on) {
  const math::MaxPoolGather gather{op.window, op.output_gradient, op.winners};
  deliver(gather, op.input, op.input_gradient, op.scratch, on);
}

}  // namespace
}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold {

RANKFOLD_RUN_ON_BEST_TARGET(MaxPoolForward, max_pool_forward)
RANKFOLD_RUN_ON_BEST_TARGET(MaxPoolBackward, max_pool_backward)

size_t scratch_bytes(const MaxPoolBackward& op, Cpu /*on*/) {
  return cpu::delivery_sums(op.input_gradient).bytes();
}

}  // namespace rankfold
#endif
