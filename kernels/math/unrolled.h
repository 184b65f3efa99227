// For loops in code that is shared with, or belongs to, the CPU kernels.
#pragma once

/// Before a loop over an array of vectors, which stays in registers only if the loop is unrolled.
#ifdef __CUDACC__
#define RANKFOLD_UNROLLED  // nvcc does so unasked
#else
#define RANKFOLD_UNROLLED _Pragma("GCC unroll 16")
#endif
