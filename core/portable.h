// Marks for code that is compiled for both the host and the GPU.
#pragma once

#ifdef __CUDACC__
#define RANKFOLD_INLINE __host__ __device__ __forceinline__
#else
// Forced, so that a formula takes on the instruction set of the CPU kernel that calls it.
#define RANKFOLD_INLINE inline __attribute__((always_inline))
#endif

namespace rankfold {

template <class Integer>
RANKFOLD_INLINE constexpr Integer ceil_div(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Integer>
RANKFOLD_INLINE constexpr Integer round_up(Integer value, Integer multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace rankfold
