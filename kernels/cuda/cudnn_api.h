// cuDNN's entry points, opened at run time, and an owner for its backend descriptors.
#pragma once

#include <cudnn_graph.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

namespace rankfold::cuda::cudnn {

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, bool unsupported = false)
      : std::runtime_error(message), is_unsupported(unsupported) {}

  bool is_unsupported;
};

/// The library stays open for the life of the process.
class Api {
  void* library_ = found(dlopen("libcudnn.so.9", RTLD_NOW | RTLD_LOCAL));

  static void* found(void* address) { return address ? address : throw Error(dlerror()); }

 public:
#define RANKFOLD_ENTRY(name) reinterpret_cast<decltype(&(name))>(found(dlsym(library_, #name)))
  decltype(&cudnnCreate) create_handle = RANKFOLD_ENTRY(cudnnCreate);
  decltype(&cudnnSetStream) set_stream = RANKFOLD_ENTRY(cudnnSetStream);
  decltype(&cudnnGetErrorString) status_name = RANKFOLD_ENTRY(cudnnGetErrorString);
  decltype(&cudnnGetLastErrorString) last_error = RANKFOLD_ENTRY(cudnnGetLastErrorString);
  decltype(&cudnnBackendCreateDescriptor) create = RANKFOLD_ENTRY(cudnnBackendCreateDescriptor);
  decltype(&cudnnBackendDestroyDescriptor) destroy = RANKFOLD_ENTRY(cudnnBackendDestroyDescriptor);
  decltype(&cudnnBackendSetAttribute) set = RANKFOLD_ENTRY(cudnnBackendSetAttribute);
  decltype(&cudnnBackendGetAttribute) get = RANKFOLD_ENTRY(cudnnBackendGetAttribute);
  decltype(&cudnnBackendFinalize) finalize = RANKFOLD_ENTRY(cudnnBackendFinalize);
  decltype(&cudnnBackendExecute) execute = RANKFOLD_ENTRY(cudnnBackendExecute);
#undef RANKFOLD_ENTRY
};

/// Throws if the library cannot be opened.
inline const Api& api() {
  static const Api opened;
  return opened;
}

inline void check(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  char detail[512] = {};
  api().last_error(detail, sizeof detail);
  throw Error(fmt::format("cuDNN failed {}: {} {}", action, api().status_name(status), +detail),
              CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED);
}

/// Copies share one descriptor. It keeps those that it was made from alive, as cuDNN may go on
/// referring to them.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t kind) {
    cudnnBackendDescriptor_t created = nullptr;
    check(api().create(kind, &created), "creating a descriptor");
    own_.reset(created, api().destroy);
  }

  cudnnBackendDescriptor_t get() const { return own_.get(); }

  template <class T>
  Descriptor& set(Name name, Type type, std::initializer_list<T> values) {
    const auto* first = static_cast<const void*>(values.begin());
    check(api().set(get(), name, type, std::ssize(values), first), "setting an attribute");
    return *this;
  }

  Descriptor& set_numbers(Name name, std::initializer_list<int64_t> numbers) {
    return set(name, CUDNN_TYPE_INT64, numbers);
  }

  Descriptor& set_part(Name name, const Descriptor& part) {
    sources_.push_back(part);
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, {part.get()});
  }

  Descriptor finalize(const char* action) const {
    check(api().finalize(get()), action);
    return *this;
  }

  template <class T>
  std::vector<T> values(Name name, Type type, int64_t most) const {
    std::vector<T> values(most);
    values.resize(read(name, type, values));
    return values;
  }

  int64_t count_parts(Name name) const {
    int64_t count = 0;
    check(api().get(get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr),
          "counting descriptors");
    return count;
  }

  std::vector<Descriptor> parts(Name name, cudnnBackendDescriptorType_t kind, int64_t most) const {
    if (most == 0) return {};
    // cuDNN fills descriptors that the caller has created.
    std::vector<Descriptor> parts;
    std::vector<cudnnBackendDescriptor_t> to_fill;
    for (int64_t index = 0; index < most; ++index) {
      to_fill.push_back(parts.emplace_back(kind).get());
      parts.back().sources_.push_back(*this);
    }
    const int64_t count = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, to_fill);
    parts.erase(parts.begin() + count, parts.end());
    return parts;
  }

 private:
  /// Returns how many of `to` were filled.
  template <class T>
  int64_t read(Name name, Type type, std::vector<T>& to) const {
    const int64_t most = std::ssize(to);
    int64_t count = 0;
    check(api().get(get(), name, type, most, &count, static_cast<void*>(to.data())),
          "reading an attribute");
    return std::min(count, most);
  }

  std::vector<Descriptor> sources_;
  std::shared_ptr<void> own_;
};

}  // namespace rankfold::cuda::cudnn
