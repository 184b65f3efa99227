add_library(rankfold_cli STATIC cli/command_line.cpp cli/landscape.cpp cli/output.cpp)
target_link_libraries(rankfold_cli PUBLIC rankfold::train CLI11::CLI11
                      PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(rankfold_cli PRIVATE RANKFOLD_VERSION="${PROJECT_VERSION}")

file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.cpp)
add_executable(bench_kernels ${bench_sources})
add_executable(rankfold rankfold.cpp)
add_executable(train_cifar train_cifar.cpp)
add_executable(train_yolo train_yolo.cpp)
foreach(tool bench_kernels rankfold train_cifar train_yolo)
  target_link_libraries(${tool} PRIVATE rankfold_cli)
endforeach()

# Parsing a command line takes no time worth optimising, and CLI11 is slow to compile.
set_source_files_properties(bench/main.cpp cli/command_line.cpp cli/landscape.cpp rankfold.cpp
                            train_cifar.cpp train_yolo.cpp PROPERTIES COMPILE_OPTIONS -O0)
