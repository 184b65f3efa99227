// What a kernel is told about the device that runs it.
//
// An operation is a plain struct `Op` with the overloads `run(const Op&, Cpu)` and
// `run(const Op&, Cuda)`. One that needs temporary memory has a member `void* scratch` and the two
// overloads of `scratch_bytes`; scratch is 256-byte aligned and arrives uninitialised.
#pragma once

#include <cstddef>

struct CUstream_st;

namespace rankfold {

inline constexpr bool kCudaBuilt = RANKFOLD_CUDA;

struct Cpu {
  /// Results never depend on this.
  int threads = 1;
};

struct Cuda {
  CUstream_st* stream = nullptr;
  int multiprocessors = 0;
  /// The most dynamic shared memory that one block may ask for.
  size_t shared_memory_limit = 0;
};

}  // namespace rankfold
