// Sweeps (kernels/cpu/sweep.h) that touch each byte once. SiLU limits them where it is pending, and
// memory elsewhere.
#include "kernels/elementwise.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/sweep.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

template <class T>
struct Materialiser : SweepWorker<T> {
  using SweepWorker<T>::lanes;
  typename Lanes<T>::Norm input_norm;
  typename Lanes<T>::Norm addend_norm;

  void start(const Materialise& op) {
    input_norm = lanes.pending_norm(op.input);
    addend_norm = lanes.pending_norm(op.addend);
  }

  void visit(const Materialise& op, math::Pixel pixel) const {
    Floats values = input_norm.value_of(lanes.read(op.input.raw, pixel.index));
    if (op.addend.raw) values += addend_norm.value_of(lanes.read(op.addend.raw, pixel.index));
    lanes.write(values, op.output, pixel.index);
  }
};

struct SamePixel {
  View source;

  Floats operator()(auto lanes, math::Pixel pixel) const { return lanes.read(source, pixel.index); }
};

template <class T>
struct PixelSummer : SweepWorker<T> {
  using SweepWorker<T>::lanes;
  Floats sum;

  void start(const SumPixels& /*op*/) { sum = Floats(0.0F); }
  void visit(const SumPixels& op, math::Pixel pixel) { sum += lanes.read(op.input, pixel.index); }

  void conclude(const SumPixels& op, int part) const {
    store(sum, static_cast<float*>(op.scratch) + part * op.input.shape.c + lanes.first,
          lanes.count);
  }
};

void materialise(const Materialise& op, Cpu on) { sweep<Materialiser>(op, op.output, on); }

void pass_gradient(const PassGradient& op, Cpu on) {
  deliver(SamePixel{op.source}, op.input, op.sink, op.scratch, on);
}

void sum_pixels(const SumPixels& op, Cpu on) {
  sweep<PixelSummer>(op, op.input, on);
  add_parts_to(op.sums, static_cast<float*>(op.scratch), PixelParts(op.input.shape).count(),
               op.input.shape.c);
}

}  // namespace
}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold {

RANKFOLD_RUN_ON_BEST_TARGET(Materialise, materialise)
RANKFOLD_RUN_ON_BEST_TARGET(PassGradient, pass_gradient)
RANKFOLD_RUN_ON_BEST_TARGET(SumPixels, sum_pixels)

size_t scratch_bytes(const PassGradient& op, Cpu /*on*/) {
  return cpu::delivery_sums(op.sink).bytes();
}

size_t scratch_bytes(const SumPixels& op, Cpu /*on*/) {
  return sizeof(float) * cpu::PixelParts(op.input.shape).count() * op.input.shape.c;
}

void run(const Clear& op, Cpu on) {
  const View& output = op.output;
  const size_t size = size_of(output.dtype);
  const cpu::PixelParts parts(output.shape);
  cpu::parallel_for(on, parts.count(), [&](int64_t task, int /*thread*/) {
    const auto part = static_cast<int>(task);
    const int at_once = output.stride == output.shape.c ? parts.end(part) - parts.begin(part) : 1;
    for (int pixel = parts.begin(part); pixel < parts.end(part); pixel += at_once) {
      std::memset(output.as<std::byte>() + size * pixel * output.stride, 0,
                  size * at_once * output.shape.c);
    }
  });
}

}  // namespace rankfold
#endif
