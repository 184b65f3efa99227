// Sweeps (kernels/cpu/sweep.h) that the traffic of the input limits.
#include "kernels/math/average_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/average_pool.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/sweep.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

template <class T>
struct Averager : SweepWorker<T> {
  using SweepWorker<T>::lanes;
  typename Lanes<T>::Norm norm;

  void start(const AveragePoolForward& op) { norm = lanes.pending_norm(op.input); }

  void visit(const AveragePoolForward& op, math::Pixel pixel) const {
    math::write_average(op, lanes, norm, pixel);
  }
};

void average_forward(const AveragePoolForward& op, Cpu on) { sweep<Averager>(op, op.output, on); }

void average_backward(const AveragePoolBackward& op, Cpu on) {
  deliver(math::AverageGather(op), op.input, op.input_gradient, op.scratch, on);
}

}  // namespace
}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold {

RANKFOLD_RUN_ON_BEST_TARGET(AveragePoolForward, average_forward)
RANKFOLD_RUN_ON_BEST_TARGET(AveragePoolBackward, average_backward)

size_t scratch_bytes(const AveragePoolBackward& op, Cpu /*on*/) {
  return cpu::delivery_sums(op.input_gradient).bytes();
}

}  // namespace rankfold
#endif
