find_package(GTest REQUIRED)

# Test bodies run once; optimising them would only slow the build. The references do the real work.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp)
set_source_files_properties(${test_sources} support/convolution.cpp PROPERTIES COMPILE_OPTIONS -O0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp reference/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC rankfold::layers PkgConfig::hwy GTest::gmock GTest::gtest)

# One program for each folder. Tests whose name has "cuda" in it carry that label, and skip
# themselves when there is no GPU.
foreach(folder ${folders} tools)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  set(program ${folder}_tests)
  add_executable(${program} ${sources})
  target_link_libraries(${program} PRIVATE test_support GTest::gtest_main
                        nlohmann_json::nlohmann_json rankfold::train)
  add_test(NAME ${folder} COMMAND ${program} --gtest_filter=-*cuda* --gtest_brief=1)
  if(RANKFOLD_CUDA)
    add_test(NAME ${folder}.cuda COMMAND ${program} --gtest_filter=*cuda* --gtest_brief=1)
    set_tests_properties(${folder}.cuda PROPERTIES LABELS cuda)
  endif()
endforeach()

# Compiled in as a string literal, so that an installed test program needs no files beside it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS optim/trajectories.json)
file(READ optim/trajectories.json trajectories)
file(CONFIGURE OUTPUT embedded/trajectories.inc CONTENT "R\"json(@trajectories@)json\"" @ONLY)
target_include_directories(optim_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)

add_dependencies(tools_tests rankfold train_cifar train_yolo)
