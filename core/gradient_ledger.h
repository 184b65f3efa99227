// Decides, for each channel of each gradient, who writes first, who accumulates and who is last.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "core/tensor.h"

namespace rankfold {

/// Work that the producer of some channels hands to the last writer of their gradient, which has
/// the final values in registers anyway.
struct LastWriterDuty {
  ChannelRange channels;  // within the writer's target
  std::vector<Tensor> results;
};

/// One launch's contribution to a gradient.
struct GradientWrite {
  Tensor target;
  bool accumulates = false;
  /// Channels of `target` to clear first: nobody has written them, yet the launch accumulates.
  std::vector<ChannelRange> to_clear;
  /// Added later, when the backward pass reaches the producers.
  std::vector<LastWriterDuty> duties;
};

class GradientLedger {
 public:
  /// Consecutive channels with the same last writer, which is null if there was none.
  struct Run {
    ChannelRange channels;
    std::shared_ptr<GradientWrite> writer;
    ChannelRange channels_of_writer;
  };

  /// Call in the order of the launches.
  std::shared_ptr<GradientWrite> add_writer(const Tensor& gradient);

  /// Splits all channels of `gradient` by who has written them last.
  std::vector<Run> last_writers(const Tensor& gradient);

 private:
  std::vector<std::shared_ptr<GradientWrite>>& writers_of(Storage& storage);

  std::map<const Storage*, std::vector<std::shared_ptr<GradientWrite>>> last_writer_by_channel_;
};

}  // namespace rankfold
