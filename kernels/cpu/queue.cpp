#include "kernels/queue.h"

#include <algorithm>

namespace rankfold {

void run(const QueueTransfer& op, Cpu /*on*/) {
  uint32_t* entry = op.queue + *op.position;
  const bool pops = op.direction == QueueTransfer::Direction::kPop;
  std::copy_n(pops ? entry : op.slot, op.words, pops ? op.slot : entry);
  *op.position += op.words;
}

}  // namespace rankfold
