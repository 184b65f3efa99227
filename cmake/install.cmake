# A relocatable tree: bin/, lib/ and, with RANKFOLD_INSTALL_CHECKS, tests/. It bundles every library
# but the C and C++ runtimes and NVIDIA's own.

set(tools rankfold train_cifar train_yolo)
set(test_programs)
if(RANKFOLD_INSTALL_CHECKS)
  if(NOT RANKFOLD_TESTS)
    message(FATAL_ERROR "RANKFOLD_INSTALL_CHECKS needs RANKFOLD_TESTS")
  endif()
  list(APPEND tools bench_kernels)
  list(TRANSFORM folders APPEND _tests OUTPUT_VARIABLE test_programs)
  list(APPEND test_programs tools_tests)
  install(TARGETS ${test_programs} RUNTIME_DEPENDENCY_SET bundled DESTINATION tests)
  install(PROGRAMS tools/gpu_check.sh DESTINATION bin)
endif()

list(TRANSFORM folders PREPEND rankfold_ OUTPUT_VARIABLE libraries)
install(TARGETS ${tools} ${libraries} RUNTIME_DEPENDENCY_SET bundled
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(RUNTIME_DEPENDENCY_SET bundled DESTINATION lib
        PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|cudart)\\.")
install(FILES LICENSE DESTINATION .)

set(search_path $ORIGIN/../lib)
if(RANKFOLD_CUDA)
  list(APPEND search_path /usr/local/cuda/lib64 ${CUDAToolkit_LIBRARY_DIR})
endif()
set_target_properties(${tools} ${libraries} ${test_programs}
                      PROPERTIES INSTALL_RPATH "${search_path}")
