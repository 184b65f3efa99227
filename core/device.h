// A handle on the CPU or on one GPU. Work submitted through it runs in order.
#pragma once

#include <string_view>

#include "core/driver.h"
#include "core/dtype.h"

namespace rankfold {

class Device {
 public:
  /// With 0 threads, as many as the process may use.
  static Device cpu(int threads = 0);
  static Device cuda(int index = 0);
  static bool has_cuda(int index = 0);

  /// Opens "auto", "cpu", "cuda" or "cuda:N".
  static Device open(std::string_view name, int threads = 0);

  /// Turns "auto", "fp32" or "bf16" into the type of activations on this device.
  DType precision(std::string_view name) const;

  bool is_cuda() const { return std::holds_alternative<Cuda>(backend_); }
  std::string description() const { return driver_->description(); }
  void synchronize() const { driver_->synchronize(); }
  Driver& driver() const { return *driver_; }

  /// Calls `body` with this device's `Cpu` or `Cuda`.
  template <class Body>
  decltype(auto) visit(Body&& body) const {
    if constexpr (kCudaBuilt) {
      if (is_cuda()) return body(std::get<Cuda>(backend_));
    }
    return body(std::get<Cpu>(backend_));
  }

 private:
  explicit Device(std::shared_ptr<Driver> driver)
      : driver_(std::move(driver)), backend_(driver_->backend()) {}

  std::shared_ptr<Driver> driver_;
  std::variant<Cpu, Cuda> backend_;
};

}  // namespace rankfold
