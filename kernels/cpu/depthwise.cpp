// Depthwise convolution in runs along the rows (kernels/math/depthwise.h). A task owns a part of
// the runs, and goes over it once for each vector of channels, whose weights or sums lie on the
// stack. Loads from the caches limit it.
#include "kernels/depthwise.h"

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/parts.h"
#include "kernels/math/depthwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

/// Ten divides the sides of the usual maps, and leaves AVX2 registers for a weight and a load.
using RowRuns = math::Runs<10, math::RunDirection::kAlongRows>;

constexpr int kMostTaps = 7 * 7;

/// One task's runs.
struct Part {
  int index;
  math::Interval runs;
};

struct Convolution {
  RowRuns runs;
  View weight;
  View source;
  View output;

  template <class T>
  void operator()(Lanes<T> lanes, Part part) const {
    float by_tap[kMostTaps][kLanes];
    for (int tap = 0; tap < runs.taps; ++tap) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const int channel = lanes.first + std::min(lane, lanes.count - 1);
        by_tap[tap][lane] = float(*weight.pixel<T>(channel * runs.taps + tap));
      }
    }
    const auto weights = [&](int tap) { return load(by_tap[tap]); };
    for (int index = part.runs.begin; index < part.runs.end; ++index) {
      math::convolve_run(runs, runs[index], lanes, weights, source, output);
    }
  }
};

struct Correlation {
  RowRuns runs;
  View input;
  View output_gradient;
  /// A weight gradient for each part.
  float* partial_sums;

  template <class T>
  void operator()(Lanes<T> lanes, Part part) const {
    Floats sums[kMostTaps];
    std::fill_n(sums, runs.taps, Floats(0.0F));
    for (int index = part.runs.begin; index < part.runs.end; ++index) {
      const math::GradientRun gradient(runs, runs[index], lanes, output_gradient);
      for (int across = 0; across < runs.across.kernel; ++across) {
        for (int along = 0; along < runs.along.kernel; ++along) {
          gradient.add_to(sums[runs.tap(along, across)], runs, input, along, across);
        }
      }
    }
    float* own = partial_sums + (part.index * input.shape.c + lanes.first) * runs.taps;
    for (int tap = 0; tap < runs.taps; ++tap) {
      float by_lane[kLanes];
      store(sums[tap], by_lane);
      for (int lane = 0; lane < lanes.count; ++lane) own[lane * runs.taps + tap] = by_lane[lane];
    }
  }
};

/// `work` comes by value, so that the compiler knows that no store changes it.
template <class T, class Work>
HWY_FLATTEN void work_on_part(const Work work, Part part) {
  const int channels = work.runs.shape.c;
  if (channels < kLanes) return work(Lanes<T>{0, channels}, part);
  // The last vector overlaps its neighbour, as to repeat some channels is faster than to mask them.
  for (int channel = 0; channel < channels; channel += kLanes) {
    work(Lanes<T>{std::min(channel, channels - kLanes), kLanes}, part);
  }
}

/// Splits the runs into as many parts as `covered` has.
template <class Work>
void work_in_parts(const Work& work, const View& covered, Cpu on) {
  const int parts = PixelParts(covered.shape).count();
  const auto first_run = [&](int64_t part) {
    return static_cast<int>(work.runs.shape.pixels() * part / parts);
  };
  const auto on_part =
      covered.dtype == DType::kBFloat16 ? work_on_part<BFloat16, Work> : work_on_part<float, Work>;
  parallel_for(on, parts, [&](int64_t part, int /*thread*/) {
    on_part(work, {static_cast<int>(part), {first_run(part), first_run(part + 1)}});
  });
}

void depthwise_forward(const DepthwiseForward& op, Cpu on) {
  const auto runs = RowRuns::over_output(op.geometry, op.input.shape, op.output.shape);
  work_in_parts(Convolution{runs, op.weight, op.input, op.output}, op.output, on);
}

void depthwise_backward(const DepthwiseBackward& op, Cpu on) {
  const View& gradient = op.output_gradient;
  if (op.weight_gradient) {
    const auto runs = RowRuns::over_output(op.geometry, op.input.shape, gradient.shape);
    auto* sums = static_cast<float*>(op.scratch);
    work_in_parts(Correlation{runs, op.input, gradient, sums}, gradient, on);
    add_parts_to(op.weight_gradient, sums, PixelParts(gradient.shape).count(),
                 gradient.shape.c * runs.taps);
  }
  if (op.input_gradient) {
    const auto runs = RowRuns::over_input(op.geometry, op.input.shape, gradient.shape);
    work_in_parts(Convolution{runs, op.weight, gradient, op.input_gradient}, op.input_gradient, on);
  }
}

}  // namespace
}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold {

RANKFOLD_RUN_ON_BEST_TARGET(DepthwiseForward, depthwise_forward)
RANKFOLD_RUN_ON_BEST_TARGET(DepthwiseBackward, depthwise_backward)

size_t scratch_bytes(const DepthwiseForward& /*op*/, Cpu /*on*/) { return 0; }

size_t scratch_bytes(const DepthwiseBackward& op, Cpu /*on*/) {
  const Shape& shape = op.output_gradient.shape;
  return sizeof(float) * cpu::PixelParts(shape).count() * shape.c * op.geometry.taps();
}

}  // namespace rankfold
#endif
