#include "kernels/norm.h"

#include <algorithm>

#include "kernels/math/norm.h"

namespace rankfold {
namespace {

/// Calls `conclude(channel, total)`, a cache line of channels at a time.
template <class Conclude>
void add_parts(const PartialSums& sums, ChannelRange channels, Conclude conclude) {
  constexpr int kGroup = 16;
  for (int first = channels.begin; first < channels.end; first += kGroup) {
    const int count = std::min(kGroup, channels.end - first);
    math::ChannelSums totals[kGroup];
    for (int part = 0; part < sums.parts; ++part) {
      for (int lane = 0; lane < count; ++lane) {
        totals[lane].plain += sums.plain(part)[first + lane];
        totals[lane].times_raw += sums.times_raw(part)[first + lane];
      }
    }
    for (int lane = 0; lane < count; ++lane) conclude(first + lane, totals[lane]);
  }
}

}  // namespace

void run(const ConcludeStatistics& op, Cpu /*on*/) {
  add_parts(op.sums, {0, op.sums.channels}, [&](int channel, math::ChannelSums total) {
    math::conclude_statistics(op.norm, channel, total, op.pixels);
  });
}

void run(const ConcludeGradient& op, Cpu /*on*/) {
  for (const Finish& finish : op.sink.finishes) {
    add_parts(op.sums, finish.channels, [&](int channel, math::ChannelSums total) {
      math::conclude_gradient(finish, op.norm, channel, total, op.sink.gradient.shape.pixels());
    });
  }
}

void run(const FoldNorm& op, Cpu /*on*/) {
  for (int channel = 0; channel < op.channels; ++channel) {
    math::set_norm(op.table, channel, op.gamma[channel], op.beta[channel], op.mean[channel],
                   op.variance[channel], op.epsilon);
  }
}

}  // namespace rankfold
