#include "core/device.h"

#include <charconv>

#include "core/error.h"

namespace rankfold {

#if !RANKFOLD_CUDA
std::string cuda_obstacle(int /*index*/) { return "rankfold was built without CUDA"; }
std::shared_ptr<Driver> make_cuda_driver(int /*index*/) { return nullptr; }
#endif

Device Device::cpu(int threads) { return Device(make_cpu_driver(threads)); }

Device Device::cuda(int index) {
  const std::string obstacle = cuda_obstacle(index);
  require_input(obstacle.empty(), "cannot use cuda:{}: {}", index, obstacle);
  return Device(make_cuda_driver(index));
}

bool Device::has_cuda(int index) { return cuda_obstacle(index).empty(); }

Device Device::open(std::string_view name, int threads) {
  Device host = cpu(threads);  // also limits the threads that decode pictures for a GPU
  if (name == "cpu" || (name == "auto" && !has_cuda())) return host;
  if (name == "cuda" || name == "auto") return cuda();

  constexpr std::string_view kPrefix = "cuda:";
  if (name.starts_with(kPrefix)) {
    int index = -1;
    const char* last = name.data() + name.size();
    const char* end = std::from_chars(name.data() + kPrefix.size(), last, index).ptr;
    if (end == last && index >= 0) return cuda(index);
  }
  reject_input("unknown device '{}'; use auto, cpu, cuda or cuda:N", name);
}

DType Device::precision(std::string_view name) const {
  if (name == "auto") return driver_->has_bf16() ? DType::kBFloat16 : DType::kFloat32;
  if (name == "bf16") return DType::kBFloat16;
  require_input(name == "fp32", "unknown precision '{}'; use auto, fp32 or bf16", name);
  return DType::kFloat32;
}

}  // namespace rankfold
