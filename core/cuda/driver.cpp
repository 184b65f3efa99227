#include "core/driver.h"

#include <cuda_profiler_api.h>
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "core/cuda/check.h"

namespace rankfold {
namespace {

// The kernels need cp.async and bf16 tensor cores.
constexpr int kOldestMajorVersion = 8;

using GraphNodes = std::vector<cudaGraphNode_t>;

/// Makes the next captured work wait for `nodes` and nothing else.
void capture_after(cudaStream_t stream, GraphNodes& nodes) {
  check_cuda(cudaStreamUpdateCaptureDependencies(stream, nodes.data(),
#if CUDART_VERSION >= 13000
                                                 nullptr,
#endif
                                                 nodes.size(), cudaStreamSetCaptureDependencies),
             "ordering graph nodes");
}

/// The nodes in which the work captured last ends.
GraphNodes capture_frontier(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  size_t count = 0;
  check_cuda(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes,
#if CUDART_VERSION >= 13000
                                      nullptr,
#endif
                                      &count),
             "reading graph nodes");
  return {nodes, nodes + count};
}

void capture(cudaStream_t stream, const std::vector<Task>& tasks) {
  std::vector<GraphNodes> ends;
  for (const Task& task : tasks) {
    GraphNodes after;
    for (const int earlier : task.after) {
      after.insert(after.end(), ends[earlier].begin(), ends[earlier].end());
    }
    std::ranges::sort(after);
    after.erase(std::ranges::unique(after).begin(), after.end());
    capture_after(stream, after);
    task.submit();
    ends.push_back(capture_frontier(stream));
  }
}

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(int index) : index_(index) {
    check_cuda(cudaSetDevice(index), "selecting the GPU");
    check_cuda(cudaGetDeviceProperties(&properties_, index), "reading the GPU's properties");
    cudaStream_t stream = nullptr;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    stream_.reset(stream, cudaStreamDestroy);
  }

  std::variant<Cpu, Cuda> backend() const override {
    return Cuda{.stream = stream_.get(),
                .multiprocessors = properties_.multiProcessorCount,
                .shared_memory_limit = properties_.sharedMemPerBlockOptin};
  }

  std::string description() const override {
    return fmt::format("cuda:{} ({})", index_, properties_.name);
  }

  bool has_bf16() const override { return true; }

  size_t free_bytes() const override {
    size_t free = 0;
    size_t total = 0;
    check_cuda(cudaMemGetInfo(&free, &total), "reading the free memory");
    return free;
  }

  Memory allocate_uncounted(size_t bytes, Placement placement) override {
    void* data = nullptr;
    const bool on_host = placement == Placement::kHost;
    check_cuda(on_host ? cudaMallocHost(&data, bytes) : cudaMalloc(&data, bytes),
               fmt::format("allocating {} MB", bytes >> 20U).c_str());
    // Kernels that were submitted may outlive the tensors that they use.
    return {static_cast<std::byte*>(data), [on_host, stream = stream_](std::byte* block) {
              cudaStreamSynchronize(stream.get());
              on_host ? cudaFreeHost(block) : cudaFree(block);
            }};
  }

  void copy(void* to, const void* from, size_t bytes) override {
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()), "copying");
    synchronize();
  }

  void clear(void* data, size_t bytes) override {
    check_cuda(cudaMemsetAsync(data, 0, bytes, stream_.get()), "clearing memory");
  }

  void synchronize() override {
    check_cuda(cudaStreamSynchronize(stream_.get()), "waiting for the GPU");
  }

  bool is_idle() override {
    const cudaError_t status = cudaStreamQuery(stream_.get());
    if (status != cudaErrorNotReady) check_cuda(status, "polling the GPU");
    return status == cudaSuccess;
  }

  std::function<void()> compile(std::vector<Task> tasks) override {
    cudaStream_t stream = stream_.get();
    cudaGraph_t graph = nullptr;
    check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "capturing");
    try {
      capture(stream, tasks);
    } catch (...) {
      if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
      throw;
    }
    check_cuda(cudaStreamEndCapture(stream, &graph), "ending a capture");
    const std::shared_ptr<CUgraph_st> graph_owner(graph, cudaGraphDestroy);

    cudaGraphExec_t instance = nullptr;
    check_cuda(cudaGraphInstantiate(&instance, graph), "instantiating a graph");
    return [executable = std::shared_ptr<CUgraphExec_st>(instance, cudaGraphExecDestroy),
            owner = stream_] {
      check_cuda(cudaGraphLaunch(executable.get(), owner.get()), "launching a graph");
    };
  }

  void set_profiling(bool on) override {
    check_cuda(on ? cudaProfilerStart() : cudaProfilerStop(), "switching the profiler");
  }

 private:
  int index_;
  cudaDeviceProp properties_{};
  std::shared_ptr<CUstream_st> stream_;
};

}  // namespace

void check_cuda(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(fmt::format("CUDA failed {}: {}", action, cudaGetErrorString(status)));
}

std::string cuda_obstacle(int index) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) return cudaGetErrorString(status);
  if (index >= count) return fmt::format("this machine has {} GPU(s)", count);
  int major = 0;
  check_cuda(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index),
             "reading the GPU's version");
  if (major < kOldestMajorVersion) return "it is older than compute capability 8.0 (Ampere)";
  return "";
}

std::shared_ptr<Driver> make_cuda_driver(int index) { return std::make_shared<CudaDriver>(index); }

}  // namespace rankfold
