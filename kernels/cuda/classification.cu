// A thread owns a pixel of the input, or a sample's logits. Launch latency limits all three.
#include "kernels/cuda/reduce.cuh"
#include "kernels/math/classification.h"

namespace rankfold {
namespace cuda {
namespace {

constexpr int kThreads = 256;

__device__ int own_item() { return blockIdx.x * kThreads + threadIdx.x; }

Grid grid_over(int64_t items) {
  return {.blocks = dim3(ceil_div<int64_t>(items, kThreads)), .threads = kThreads};
}

template <class T>
__global__ void __launch_bounds__(kThreads) crop_samples(const __grid_constant__ CropSamples op) {
  const Shape& shape = op.images.shape;
  if (own_item() < shape.pixels()) math::write_cropped<T>(op, math::pixel_at(shape, own_item()));
}

/// One block.
template <class T>
__global__ void __launch_bounds__(kThreads) cross_entropy(const CrossEntropy op) {
  ClassLossTerms sums;
  for (int sample = threadIdx.x; sample < op.logits.shape.n; sample += kThreads) {
    const ClassLossTerms own = math::cross_entropy<T>(op, sample);
    sums.cross_entropy += own.cross_entropy;
    sums.accuracy += own.accuracy;
  }
  sums = {block_sum(sums.cross_entropy), block_sum(sums.accuracy)};
  if (threadIdx.x == 0) *op.terms = sums;
}

template <class T>
__global__ void __launch_bounds__(kThreads) log_softmax(const LogSoftmax op) {
  if (own_item() < op.logits.shape.n) math::write_log_softmax<T>(op, own_item());
}

}  // namespace
}  // namespace cuda

void run(const CropSamples& op, Cuda on) {
  with_element_type(op.images.dtype, [&]<class T>(T) {
    cuda::launch(cuda::crop_samples<T>, cuda::grid_over(op.images.shape.pixels()), on, op);
  });
}

void run(const CrossEntropy& op, Cuda on) {
  with_element_type(op.logits.dtype, [&]<class T>(T) {
    cuda::launch(cuda::cross_entropy<T>, cuda::grid_over(1), on, op);
  });
}

void run(const LogSoftmax& op, Cuda on) {
  with_element_type(op.logits.dtype, [&]<class T>(T) {
    cuda::launch(cuda::log_softmax<T>, cuda::grid_over(op.logits.shape.n), on, op);
  });
}

}  // namespace rankfold
