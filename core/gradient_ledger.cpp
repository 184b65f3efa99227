#include "core/gradient_ledger.h"

#include <algorithm>

namespace rankfold {

std::shared_ptr<GradientWrite> GradientLedger::add_writer(const Tensor& gradient) {
  auto write = std::make_shared<GradientWrite>(GradientWrite{.target = gradient});
  for (const Run& run : last_writers(gradient)) {
    if (run.writer) {
      write->accumulates = true;
    } else {
      write->to_clear.push_back(run.channels);
    }
  }
  if (!write->accumulates) write->to_clear.clear();

  const Region region = gradient.region();
  std::fill_n(writers_of(*region.storage).begin() + region.channels.begin, region.channels.size(),
              write);
  return write;
}

std::vector<GradientLedger::Run> GradientLedger::last_writers(const Tensor& gradient) {
  const Region region = gradient.region();
  const auto& writers = writers_of(*region.storage);
  std::vector<Run> runs;
  for (int begin = region.channels.begin, end = begin; begin < region.channels.end; begin = end) {
    const auto& writer = writers[begin];
    while (end < region.channels.end && writers[end] == writer) ++end;
    const ChannelRange in_storage{begin, end};
    const int writer_start = writer ? writer->target.region().channels.begin : 0;
    runs.push_back({.channels = in_storage.shifted(-region.channels.begin),
                    .writer = writer,
                    .channels_of_writer = in_storage.shifted(-writer_start)});
  }
  return runs;
}

std::vector<std::shared_ptr<GradientWrite>>& GradientLedger::writers_of(Storage& storage) {
  auto& writers = last_writer_by_channel_[&storage];
  writers.resize(storage.shape.c);
  return writers;
}

}  // namespace rankfold
