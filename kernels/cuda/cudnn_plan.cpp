#include "kernels/cuda/cudnn_plan.h"

#if __has_include(<cudnn_graph.h>)

#include <map>
#include <mutex>

#include "core/cuda/check.h"
#include "kernels/cuda/cudnn_api.h"

namespace rankfold::cuda::cudnn {
namespace {

constexpr int64_t kInputId = 'x';
constexpr int64_t kWeightId = 'w';
constexpr int64_t kOutputId = 'y';

/// The attributes of a pass's operation.
struct Roles {
  cudnnBackendDescriptorType_t kind;
  Descriptor::Name alpha, beta, convolution, input, weight, output;
};

Roles roles_of(ConvPass pass) {
#define RANKFOLD_ROLES(kind, prefix, input, weight, output)                               \
  Roles {                                                                                 \
    CUDNN_BACKEND_OPERATION_CONVOLUTION_##kind##_DESCRIPTOR, prefix##ALPHA, prefix##BETA, \
        prefix##CONV_DESC, prefix##input, prefix##weight, prefix##output                  \
  }
  if (pass == ConvPass::kForward) {
    return RANKFOLD_ROLES(FORWARD, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y);
  }
  if (pass == ConvPass::kDataGradient) {
    return RANKFOLD_ROLES(BACKWARD_DATA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DX, W, DY);
  }
  return RANKFOLD_ROLES(BACKWARD_FILTER, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, X, DW, DY);
#undef RANKFOLD_ROLES
}

Shape weight_shape(const ConvProblem& problem) {
  return {problem.outputs, problem.geometry.kernel.h, problem.geometry.kernel.w, problem.input.c};
}

Shape output_shape(const ConvProblem& problem) {
  return problem.geometry.output_shape(problem.input, problem.outputs);
}

Descriptor describe_tensor(int64_t id, Shape shape, DType dtype) {
  const int64_t row = int64_t{shape.w} * shape.c;
  // Dimensions come in NCHW order whatever the layout, which only the strides tell.
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           {dtype == DType::kBFloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT})
      .set_numbers(CUDNN_ATTR_TENSOR_DIMENSIONS, {shape.n, shape.c, shape.h, shape.w})
      .set_numbers(CUDNN_ATTR_TENSOR_STRIDES, {shape.h * row, 1, row, shape.c})
      .set_numbers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set_numbers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {LibraryPlan::kAlignment})
      .finalize("describing a tensor");
}

Descriptor describe_convolution(const ConvGeometry& geometry) {
  const auto& [kernel, stride, padding] = geometry;
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT})
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, {CUDNN_CROSS_CORRELATION})
      .set_numbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
      .set_numbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {padding.h, padding.w})
      .set_numbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {padding.h, padding.w})
      .set_numbers(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
      .set_numbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {stride.h, stride.w})
      .finalize("describing a convolution");
}

Descriptor describe_graph(const ConvProblem& problem, ConvPass pass, cudnnHandle_t handle) {
  const Roles roles = roles_of(pass);
  const Descriptor operation =
      Descriptor(roles.kind)
          .set_part(roles.input, describe_tensor(kInputId, problem.input, problem.dtype))
          .set_part(roles.weight, describe_tensor(kWeightId, weight_shape(problem), problem.dtype))
          .set_part(roles.output, describe_tensor(kOutputId, output_shape(problem), problem.dtype))
          .set_part(roles.convolution, describe_convolution(problem.geometry))
          .set(roles.alpha, CUDNN_TYPE_FLOAT, {1.0F})
          .set(roles.beta, CUDNN_TYPE_FLOAT, {0.0F})
          .finalize("describing an operation");
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set_part(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, {handle})
      .finalize("describing a graph");
}

/// Engine configurations, from the most promising one on. Heuristics time nothing.
std::vector<Descriptor> candidates(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  const Descriptor heuristics = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                    .set_part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                    .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, {mode})
                                    .finalize("consulting its heuristics");
  return heuristics.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                          heuristics.count_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS));
}

/// What cuDNN discloses about a configuration's engine.
class EngineNotes {
 public:
  explicit EngineNotes(const Descriptor& configuration) {
    const Descriptor engine =
        configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    numerical_ = engine.values<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                            CUDNN_TYPE_NUMERICAL_NOTE,
                                                            CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    behaviour_ = engine.values<cudnnBackendBehaviorNote_t>(
        CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  }

  bool uses_tensor_cores() const { return has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE); }

  bool suit(DType dtype) const {
    const bool repeats = !has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
    // On tensor cores, fp32 means TF32.
    const bool keeps_operands = !has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
                                !(dtype == DType::kFloat32 && uses_tensor_cores());
    const bool sums_plainly = !has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
                              !has(CUDNN_NUMERICAL_NOTE_FFT) && !has(CUDNN_NUMERICAL_NOTE_WINOGRAD);
    // Compiling would need NVRTC, and hold up the first step of each shape.
    const bool is_precompiled =
        std::ranges::count(behaviour_, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
    return repeats && keeps_operands && sums_plainly && is_precompiled;
  }

 private:
  bool has(cudnnBackendNumericalNote_t note) const {
    return std::ranges::count(numerical_, note) > 0;
  }

  std::vector<cudnnBackendNumericalNote_t> numerical_;
  std::vector<cudnnBackendBehaviorNote_t> behaviour_;
};

/// Guards the sessions, as a handle serves one thread at a time.
std::recursive_mutex sessions_mutex;

class EnginePlan final : public LibraryPlan {
 public:
  EnginePlan(const Descriptor& configuration, cudnnHandle_t handle)
      : handle_(handle),
        plan_(Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                  .set_part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                  .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, {handle})
                  .finalize("building a plan")) {
    workspace_bytes =
        plan_.values<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1).at(0);
    uses_tensor_cores = EngineNotes(configuration).uses_tensor_cores();
  }

  void execute(const LibraryBuffers& buffers, Cuda on) const override {
    const Descriptor pack =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                 {buffers.input, buffers.weight, buffers.output})
            .set_numbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {kInputId, kWeightId, kOutputId})
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, {buffers.workspace})
            .finalize("binding its operands");
    const std::lock_guard lock(sessions_mutex);
    check(api().set_stream(handle_, on.stream), "setting its stream");
    check(api().execute(handle_, plan_.get(), pack.get()), "running a convolution");
  }

 private:
  cudnnHandle_t handle_;
  Descriptor plan_;
};

/// Captures the plan into a graph that is thrown away. No note says whether an engine can be
/// captured, some refuse only when they are executed, and what one sets up on first use may be
/// forbidden in any capture but a relaxed one.
bool survives_rehearsal(const LibraryPlan& plan, const ConvProblem& problem, Cuda on) {
  // A captured fill or copy checks its addresses. Nothing runs, so the buffers may overlap.
  constexpr size_t kApart = 256;
  const size_t elements = std::max({problem.input.elements(), weight_shape(problem).elements(),
                                    output_shape(problem).elements()});
  const size_t bytes = std::max(elements * size_of(problem.dtype), plan.workspace_bytes);
  void* memory = nullptr;
  check_cuda(cudaMalloc(&memory, bytes + 3 * kApart), "allocating memory to try a cuDNN plan");
  const std::shared_ptr<void> owner(memory, cudaFree);
  const auto buffer = [&](int index) { return static_cast<std::byte*>(memory) + index * kApart; };

  check_cuda(cudaStreamBeginCapture(on.stream, cudaStreamCaptureModeRelaxed), "capturing");
  bool executes = true;
  try {
    plan.execute({buffer(0), buffer(1), buffer(2), buffer(3)}, on);
  } catch (const Error&) {
    executes = false;
  }
  cudaGraph_t graph = nullptr;
  const bool is_captured = cudaStreamEndCapture(on.stream, &graph) == cudaSuccess;
  is_captured ? cudaGraphDestroy(graph) : cudaGetLastError();
  return executes && is_captured;
}

/// What `body` returns, or an empty value if cuDNN does not support what it asks for.
template <class Body>
auto if_supported(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const Error& error) {
    if (!error.is_unsupported) throw;
    return {};
  }
}

std::unique_ptr<LibraryPlan> try_plan(const Descriptor& configuration, const ConvProblem& problem,
                                      cudnnHandle_t handle, Cuda on) {
  try {
    if (!EngineNotes(configuration).suit(problem.dtype)) return nullptr;
    auto plan = std::make_unique<EnginePlan>(configuration, handle);
    return survives_rehearsal(*plan, problem, on) ? std::move(plan) : nullptr;
  } catch (const Error&) {
    return nullptr;  // heuristics promise nothing, and engines decline with all kinds of status
  }
}

std::unique_ptr<LibraryPlan> first_suitable_plan(const ConvProblem& problem, ConvPass pass,
                                                 cudnnHandle_t handle, Cuda on) {
  check(api().set_stream(handle, on.stream), "setting its stream");
  const Descriptor graph = describe_graph(problem, pass, handle);
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : if_supported([&] { return candidates(graph, mode); })) {
      if (auto plan = try_plan(configuration, problem, handle, on)) return plan;
    }
  }
  return nullptr;
}

auto key_of(const ConvProblem& problem, ConvPass pass) {
  const auto& [kernel, stride, padding] = problem.geometry;
  const auto& [n, h, w, c] = problem.input;
  return std::tuple(pass, problem.dtype, n, h, w, c, problem.outputs, kernel.h, kernel.w, stride.h,
                    stride.w, padding.h, padding.w);
}

/// cuDNN on one device.
struct Session {
  Session() {
    try {
      check(api().create_handle(&handle), "starting");
    } catch (const Error& error) {
      obstacle = error.what();
    }
  }

  std::string obstacle;
  cudnnHandle_t handle = nullptr;
  std::map<decltype(key_of({}, {})), std::unique_ptr<LibraryPlan>> plans;
};

Session& current_session() {
  // Never destroyed: CUDA may have shut down by the time that static destructors run.
  static auto* const sessions = new std::map<int, Session>;
  int device = 0;
  check_cuda(cudaGetDevice(&device), "asking for the current GPU");
  return (*sessions)[device];
}

}  // namespace

std::string obstacle() {
  const std::lock_guard lock(sessions_mutex);
  return current_session().obstacle;
}

const LibraryPlan* find_plan(const ConvProblem& problem, ConvPass pass, Cuda on) {
  const std::lock_guard lock(sessions_mutex);
  Session& session = current_session();
  if (!session.obstacle.empty()) return nullptr;
  const auto key = key_of(problem, pass);
  if (!session.plans.contains(key)) {
    session.plans[key] =
        if_supported([&] { return first_suitable_plan(problem, pass, session.handle, on); });
  }
  return session.plans[key].get();
}

}  // namespace rankfold::cuda::cudnn

#else

namespace rankfold::cuda::cudnn {

std::string obstacle() { return "rankfold was built without the headers of cuDNN 9"; }

const LibraryPlan* find_plan(const ConvProblem& /*problem*/, ConvPass /*pass*/, Cuda /*on*/) {
  return nullptr;
}

}  // namespace rankfold::cuda::cudnn

#endif
