// Sweeps (kernels/cpu/sweep.h) that memory limits.
#include "kernels/batch_norm.h"

#include "kernels/math/norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/sweep.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

struct Measurement {
  View input;
  PartialSums sums;
};

template <class T>
struct Measurer : SweepWorker<T> {
  using SweepWorker<T>::lanes;
  Floats plain;
  Floats squares;

  void start(const Measurement& /*op*/) { plain = squares = Floats(0.0F); }

  void visit(const Measurement& op, math::Pixel pixel) {
    const Floats values = lanes.read(op.input, pixel.index);
    plain += values;
    squares = mul_add(values, values, squares);
  }

  void conclude(const Measurement& op, int part) const {
    store(plain, op.sums.plain(part) + lanes.first, lanes.count);
    store(squares, op.sums.times_raw(part) + lanes.first, lanes.count);
  }
};

struct RawGradient {
  GradientSource source;

  Floats operator()(auto lanes, math::Pixel pixel) const {
    return math::raw_gradient(lanes.read(source.gradient, pixel.index),
                              lanes.read(source.raw, pixel.index),
                              load(source.scale + lanes.first, lanes.count),
                              load(source.raw_factor + lanes.first, lanes.count),
                              load(source.offset + lanes.first, lanes.count));
  }
};

void measure_batch(const MeasureBatch& op, Cpu on) {
  const PartialSums sums = sums_over(op.input.shape, op.scratch);
  sweep<Measurer>(Measurement{op.input, sums}, op.input, on);
  run(ConcludeStatistics{sums, op.input.shape.pixels(), op.norm}, on);
}

void pass_raw_gradient(const PassRawGradient& op, Cpu on) {
  deliver(RawGradient{op.source}, op.input, op.sink, op.scratch, on);
}

}  // namespace
}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold {

RANKFOLD_RUN_ON_BEST_TARGET(MeasureBatch, measure_batch)
RANKFOLD_RUN_ON_BEST_TARGET(PassRawGradient, pass_raw_gradient)

size_t scratch_bytes(const MeasureBatch& op, Cpu /*on*/) {
  return cpu::sums_over(op.input.shape, nullptr).bytes();
}

size_t scratch_bytes(const PassRawGradient& op, Cpu /*on*/) {
  return cpu::delivery_sums(op.sink).bytes();
}

}  // namespace rankfold
#endif
