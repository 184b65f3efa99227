cmake_minimum_required(VERSION 3.22)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

project(rankfold VERSION 0.1.0 LANGUAGES CXX)

option(RANKFOLD_CUDA "Build the CUDA back end if the toolkit is found" ON)
option(RANKFOLD_TESTS "Build the tests" ON)
option(RANKFOLD_INSTALL_CHECKS "Install the tests, benchmarks and GPU check too" OFF)
option(RANKFOLD_WERROR "Treat warnings as errors" OFF)

include(cmake/toolchain.cmake)
include(cmake/targets.cmake)

# Each folder may use only those before it.
set(folders core kernels layers optim decomp models io train)
foreach(folder ${folders} tools)
  add_subdirectory(${folder})
endforeach()

if(RANKFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/install.cmake)
