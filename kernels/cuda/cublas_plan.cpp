#include "kernels/cuda/cublas_plan.h"

#include <cublas_v2.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <map>
#include <mutex>
#include <stdexcept>

#include "core/cuda/check.h"

namespace rankfold::cuda::cublas {
namespace {

/// Opened on demand: linking it would make every tool map half a gigabyte as it starts.
void* library() {
  static void* const opened =
      dlopen(fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR).c_str(), RTLD_NOW | RTLD_LOCAL);
  return opened;
}

template <class Function>
void call(const char* name, auto... arguments) {
  const cublasStatus_t status = reinterpret_cast<Function*>(dlsym(library(), name))(arguments...);
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(fmt::format("{} failed with status {}", name, static_cast<int>(status)));
}

/// The header overloads this one.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*,
                              cudaDataType, int, const void*, void*, cudaDataType, int,
                              cublasComputeType_t, cublasGemmAlgo_t);

/// Guards the sessions, as a handle serves one thread at a time.
std::mutex sessions_mutex;

class LinearPlan final : public LibraryPlan {
 public:
  LinearPlan(const ConvProblem& problem, ConvPass pass, cublasHandle_t handle)
      : problem_(problem), pass_(pass), handle_(handle) {
    // With a workspace of its own, a product allocates nothing and may run beside another.
    workspace_bytes = size_t{4} << 20U;
  }

  void execute(const LibraryBuffers& buffers, Cuda on) const override {
    const std::lock_guard lock(sessions_mutex);
    call<decltype(cublasSetStream_v2)>("cublasSetStream_v2", handle_, on.stream);
    call<decltype(cublasSetWorkspace_v2)>("cublasSetWorkspace_v2", handle_, buffers.workspace,
                                          workspace_bytes);
    // cuBLAS counts in columns, so it sees each of our matrices transposed.
    const Matrix input{buffers.input, problem_.input.c, problem_.input.n};
    const Matrix weight{buffers.weight, problem_.input.c, problem_.outputs};
    const Matrix output{buffers.output, problem_.outputs, problem_.input.n};
    if (pass_ == ConvPass::kForward) multiply(weight, CUBLAS_OP_T, input, CUBLAS_OP_N, output);
    if (pass_ == ConvPass::kDataGradient) multiply(weight, CUBLAS_OP_N, output, CUBLAS_OP_N, input);
    if (pass_ == ConvPass::kWeightGradient)
      multiply(input, CUBLAS_OP_N, output, CUBLAS_OP_T, weight);
  }

 private:
  struct Matrix {
    void* data;
    int rows;
    int columns;
  };

  void multiply(Matrix left, cublasOperation_t of_left, Matrix right, cublasOperation_t of_right,
                Matrix result) const {
    const float one = 1;
    const float zero = 0;
    const cudaDataType type = problem_.dtype == DType::kBFloat16 ? CUDA_R_16BF : CUDA_R_32F;
    const int depth = of_left == CUBLAS_OP_N ? left.columns : left.rows;
    call<GemmEx>("cublasGemmEx", handle_, of_left, of_right, result.rows, result.columns, depth,
                 &one, left.data, type, left.rows, right.data, type, right.rows, &zero, result.data,
                 type, result.rows, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  }

  ConvProblem problem_;
  ConvPass pass_;
  cublasHandle_t handle_;
};

/// cuBLAS on one device.
struct Session {
  Session() {
    call<decltype(cublasCreate_v2)>("cublasCreate_v2", &handle);
    call<decltype(cublasSetMathMode)>("cublasSetMathMode", handle,
                                      CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  }

  cublasHandle_t handle = nullptr;
  std::map<std::tuple<ConvPass, DType, int, int, int>, LinearPlan> plans;
};

}  // namespace

const LibraryPlan* find_plan(const ConvProblem& problem, ConvPass pass) {
  const Shape& input = problem.input;
  if (problem.geometry != ConvGeometry() || input.pixels() != input.n || !library()) return nullptr;
  const std::lock_guard lock(sessions_mutex);
  // Never destroyed: CUDA may have shut down by the time that static destructors run.
  static auto* const sessions = new std::map<int, Session>;
  int device = 0;
  check_cuda(cudaGetDevice(&device), "asking for the current GPU");
  Session& session = (*sessions)[device];
  const std::tuple key{pass, problem.dtype, input.n, input.c, problem.outputs};
  return &session.plans.try_emplace(key, problem, pass, session.handle).first->second;
}

}  // namespace rankfold::cuda::cublas
