# Compilers, flags and third-party libraries.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Designated initialisers leave members out on purpose, and vectors never cross a call.
set(warnings -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-psabi)
if(RANKFOLD_WERROR)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings};-fno-math-errno;-fno-semantic-interposition>")

if(RANKFOLD_CUDA)
  find_package(CUDAToolkit 12.1 QUIET)
  if(NOT CUDAToolkit_FOUND)
    message(STATUS "No CUDA toolkit (12.1 or later) found: building for the CPU only")
    set(RANKFOLD_CUDA OFF)
  endif()
endif()

if(RANKFOLD_CUDA)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "CUDA compiler")
  # That of this machine's GPU. Otherwise Ampere's, whose PTX the driver compiles for anything newer.
  execute_process(COMMAND nvidia-smi --id=0 --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE architecture OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  string(REPLACE "." "" architecture "${architecture}")
  if(NOT architecture GREATER 80)
    set(architecture 80)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architecture} CACHE STRING "CUDA architectures, 80 or later")
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  enable_language(CUDA)
  # CMake before 3.25.2 cannot ask nvcc for C++20 itself.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  set(cuda_flags --expt-relaxed-constexpr -lineinfo -Xfatbin=-compress-all -Xcompiler=-Wall)
  if(RANKFOLD_WERROR)
    list(APPEND cuda_flags -Werror=all-warnings)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
endif()

find_package(PkgConfig REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(jpeg REQUIRED IMPORTED_TARGET libjpeg)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(stb REQUIRED IMPORTED_TARGET stb)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)

# The shared libarchive brings libxml2 and ICU, over 30 MB. Of the static one, the tar reader needs
# only the C library. Hidden, it links into a shared library even if it was compiled as PIE.
find_package(ZLIB REQUIRED)
find_library(LibArchive_LIBRARY NAMES libarchive.a archive)
find_package(LibArchive REQUIRED)
target_link_options(LibArchive::LibArchive INTERFACE LINKER:--exclude-libs,libarchive.a)
