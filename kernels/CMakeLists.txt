rankfold_library(kernels USES core LINKS PkgConfig::hwy OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
# CPU kernels are built for AVX-512, AVX2 or NEON, and plain scalars. The rest would only add
# build time, and SVE's sizeless vectors cannot be members of a struct.
target_compile_definitions(rankfold_kernels PRIVATE
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR))")
