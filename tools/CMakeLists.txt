file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.cpp)
add_executable(bench_kernels ${bench_sources})
target_link_libraries(bench_kernels PRIVATE rankfold::train CLI11::CLI11)
set_source_files_properties(bench/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
