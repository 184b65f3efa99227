// Both directions sweep the small tensor (kernels/cpu/sweep.h), so each value is activated or
// finished once. The traffic of the large tensor limits them.
#include "kernels/upsample.h"

#include "kernels/math/upsample.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/upsample.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/sweep.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

template <class T>
struct Upsampler : SweepWorker<T> {
  using SweepWorker<T>::lanes;
  typename Lanes<T>::Norm norm;

  void start(const UpsampleForward& op) { norm = lanes.pending_norm(op.input); }

  void visit(const UpsampleForward& op, math::Pixel pixel) const {
    const Floats values = norm.value_of(lanes.read(op.input.raw, pixel.index));
    math::write_upsampled(lanes, values, op.output, pixel);
  }
};

void upsample_forward(const UpsampleForward& op, Cpu on) { sweep<Upsampler>(op, op.input.raw, on); }

void upsample_backward(const UpsampleBackward& op, Cpu on) {
  deliver(math::UpsampleGather{op.output_gradient}, op.input, op.input_gradient, op.scratch, on);
}

}  // namespace
}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold {

RANKFOLD_RUN_ON_BEST_TARGET(UpsampleForward, upsample_forward)
RANKFOLD_RUN_ON_BEST_TARGET(UpsampleBackward, upsample_backward)

size_t scratch_bytes(const UpsampleBackward& op, Cpu /*on*/) {
  return cpu::delivery_sums(op.input_gradient).bytes();
}

}  // namespace rankfold
#endif
