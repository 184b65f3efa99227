// The inline PTX that the kernels use, all of it available from sm_80 on.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

namespace rankfold::cuda {

/// The block's dynamic shared memory, by byte offset. Whole warps must construct this.
class SharedMemory {
 public:
  /// The shuffle hides that the base is a constant. On sm_90 the compiler would otherwise derive it
  /// anew from a slow special register, inside loops.
  __device__ __forceinline__ SharedMemory() {
    extern __shared__ __align__(128) std::byte dynamic_shared[];
    base_ = __shfl_sync(~0U, static_cast<uint32_t>(__cvta_generic_to_shared(dynamic_shared)), 0);
  }

  __device__ __forceinline__ uint32_t address(int offset) const { return base_ + offset; }

  /// The `index`-th of the array at `offset`.
  template <class T>
  __device__ __forceinline__ T& at(int offset, int index = 0) const {
    const uint32_t own = address(offset + index * static_cast<int>(sizeof(T)));
    return *static_cast<T*>(__cvta_shared_to_generic(own));
  }

 private:
  uint32_t base_;
};

/// `first` plus `index` times `bytes`, in the one instruction that the compiler rarely finds.
template <class T>
__device__ __forceinline__ T* stride_from(T* first, int index, int bytes) {
  T* result;
  asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(result) : "r"(index), "r"(bytes), "l"(first));
  __builtin_assume(__isGlobal(result));
  return result;
}

/// Starts to fill 16 bytes of shared memory from `source`, or with zeros if it does not exist.
__device__ __forceinline__ void copy_async(uint32_t address, const void* source, bool exists) {
  asm volatile(
      "{ .reg .pred absent; setp.eq.u32 absent, %2, 0;"
      "  cp.async.cg.shared.global [%0], [%1], 16, absent; }" ::"r"(address),
      "l"(source), "r"(static_cast<uint32_t>(exists))
      : "memory");
}

/// Likewise, with `bytes` from `source` and zeros after them.
__device__ __forceinline__ void copy_part_async(uint32_t address, const void* source, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(source),
               "r"(bytes)
               : "memory");
}

/// Closes a group of the thread's copies, which may be empty.
__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;"); }

/// Waits for all of the thread's groups but the newest `pending`, which is 0, 1 or 2.
__device__ __forceinline__ void wait_for_copies(int pending) {
  if (pending == 0) asm volatile("cp.async.wait_group 0;" ::: "memory");
  if (pending == 1) asm volatile("cp.async.wait_group 1;" ::: "memory");
  if (pending == 2) asm volatile("cp.async.wait_group 2;" ::: "memory");
}

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Four 8 x 8 matrices of bf16. Lane l holds columns 2 (l % 4) and the next of row l / 4 of each.
struct Matrices {
  uint32_t words[4];
};

/// Lane l gives the address of row l % 8 of matrix l / 8.
template <bool kTransposes>
__device__ __forceinline__ Matrices load_matrices(uint32_t row_address) {
  Matrices loaded;
  auto& [first, second, third, fourth] = loaded.words;
  if constexpr (kTransposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(first), "=r"(second), "=r"(third), "=r"(fourth)
                 : "r"(row_address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(first), "=r"(second), "=r"(third), "=r"(fourth)
                 : "r"(row_address));
  }
  return loaded;
}

/// A warp's 16 x 16 sums. Lane l holds `values[j][2 i + e]` of row 8 i + l / 4 and column
/// 8 j + 2 (l % 4) + e.
struct Fragment {
  float values[2][4];
};

/// sums[m][n] += sum over k of a[m][k] b[n][k], for 16 of each. The matrices of `a` go through m
/// first, and those of `b` through k first.
__device__ __forceinline__ void multiply_add(Fragment& sums, const Matrices& a, const Matrices& b) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    float* values = sums.values[half];
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(values[0]), "+f"(values[1]), "+f"(values[2]), "+f"(values[3])
        : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]),
          "r"(b.words[2 * half]), "r"(b.words[2 * half + 1]));
  }
}

/// Rounds to nearest even.
__device__ __forceinline__ uint32_t to_bf16_pair(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

/// One instruction, with a relative error of 2^-11.
__device__ __forceinline__ float coarse_tanh(float x) {
  float result;
  asm("tanh.approx.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

}  // namespace rankfold::cuda
