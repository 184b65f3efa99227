#include "kernels/cuda/launch.cuh"
#include "kernels/queue.h"

namespace rankfold {
namespace cuda {
namespace {

__global__ void transfer(const QueueTransfer op) {
  uint32_t* entry = op.queue + *op.position;
  const bool pops = op.direction == QueueTransfer::Direction::kPop;
  const uint32_t* from = pops ? entry : op.slot;
  uint32_t* to = pops ? op.slot : entry;
  for (int word = threadIdx.x; word < op.words; word += blockDim.x) to[word] = from[word];
  // The host may watch the position to learn that an entry is complete.
  if (!pops) __threadfence_system();
  __syncthreads();
  if (threadIdx.x == 0) *op.position += op.words;
}

}  // namespace
}  // namespace cuda

void run(const QueueTransfer& op, Cuda on) {
  cuda::launch(cuda::transfer, {.blocks = 1, .threads = 512}, on, op);
}

}  // namespace rankfold
