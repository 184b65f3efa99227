// The loop of the kernels that memory limits, and on top of it the delivery of a gradient.
//
// A task owns one of the `PixelParts` and a group of channels. It walks memory in order, which the
// prefetcher needs, and keeps each vector's parameters and sums in the first-level cache.

#if defined(RANKFOLD_CPU_SWEEP_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RANKFOLD_CPU_SWEEP_H
#undef RANKFOLD_CPU_SWEEP_H
#else
#define RANKFOLD_CPU_SWEEP_H
#endif

#include "kernels/cpu/lanes.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/parts.h"
#include "kernels/math/window.h"
#include "kernels/norm.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {

/// Whole pixels of most layers, with a few KB of workers.
inline constexpr int kSweepVectors = 32;

/// `op` comes by value, so that the compiler knows that no store changes it.
template <class Worker, class Op>
HWY_FLATTEN void sweep_part(const Op op, Shape shape, int part, int first_channel) {
  Worker workers[kSweepVectors];
  const int vectors = std::min(kSweepVectors, ceil_div(shape.c - first_channel, kLanes));
  for (int vector = 0; vector < vectors; ++vector) {
    workers[vector].lanes = Worker::OwnLanes::from(first_channel + vector * kLanes, shape.c);
    workers[vector].start(op);
  }
  const PixelParts parts(shape);
  for (int index = parts.begin(part); index < parts.end(part); ++index) {
    const math::Pixel pixel = math::pixel_at(shape, index);
    for (int vector = 0; vector < vectors; ++vector) workers[vector].visit(op, pixel);
  }
  for (int vector = 0; vector < vectors; ++vector) workers[vector].conclude(op, part);
}

/// A worker serves one vector of channels in one part. It adds `visit(op, pixel)` to this.
template <class T>
struct SweepWorker {
  using OwnLanes = Lanes<T>;
  OwnLanes lanes;

  void start(const auto& /*op*/) {}
  void conclude(const auto& /*op*/, int /*part*/) {}
};

/// Lets a `Worker` for the element type of `over` visit each of its pixels and channels.
template <template <class> class Worker, class Op>
void sweep(const Op& op, const View& over, Cpu on) {
  constexpr int kGroup = kSweepVectors * kLanes;
  const int groups = ceil_div(over.shape.c, kGroup);
  const auto work = over.dtype == DType::kBFloat16 ? sweep_part<Worker<BFloat16>, Op>
                                                   : sweep_part<Worker<float>, Op>;
  parallel_for(on, int64_t{PixelParts(over.shape).count()} * groups, [&](int64_t task, int) {
    work(op, over.shape, static_cast<int>(task / groups), static_cast<int>(task % groups) * kGroup);
  });
}

/// `gather(lanes, pixel)` returns the contribution to one pixel of the input.
template <class Gather>
struct Delivery {
  Gather gather;
  ActivationView input;
  GradientSink sink;
  PartialSums sums;
};

template <class T>
struct Deliverer : SweepWorker<T> {
  using SweepWorker<T>::lanes;
  typename Lanes<T>::Norm norm;
  Floats plain;
  Floats times_raw;

  void start(const auto& op) {
    norm = lanes.norm_on(math::finished_lanes(op.sink, lanes.channels()), op.input);
    plain = times_raw = Floats(0.0F);
  }

  void visit(const auto& op, math::Pixel pixel) {
    Floats gradient = op.gather(lanes, pixel);
    if (op.sink.accumulates) gradient += lanes.read(op.sink.gradient, pixel.index);
    if (norm.applies_anywhere) {
      const Floats raw = lanes.read(op.input.raw, pixel.index);
      gradient = norm.finish(gradient, raw);
      plain += gradient;
      times_raw = mul_add(gradient, raw, times_raw);
    }
    lanes.write(gradient, op.sink.gradient, pixel.index);
  }

  void conclude(const auto& op, int part) const {
    if (!norm.applies_anywhere) return;
    store(plain, op.sums.plain(part) + lanes.first, lanes.count);
    store(times_raw, op.sums.times_raw(part) + lanes.first, lanes.count);
  }
};

/// Hands a gradient to `sink`: accumulates, finishes, and concludes the norm's sums.
template <class Gather>
void deliver(const Gather& gather, const ActivationView& input, const GradientSink& sink,
             void* scratch, Cpu on) {
  const PartialSums sums = delivery_sums(sink, scratch);
  sweep<Deliverer>(Delivery<Gather>{gather, input, sink, sums}, sink.gradient, on);
  run(ConcludeGradient{.sums = sums, .sink = sink, .norm = input.norm}, on);
}

}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
