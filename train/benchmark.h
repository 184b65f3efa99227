// The whole job of `rankfold bench`: the time of whole steps, with the data already in memory.
#pragma once

#include <filesystem>

#include "core/program.h"
#include "train/setup.h"

namespace rankfold {

struct Benchmark {
  std::string model = "yolov8n";
  /// Instead of `model`.
  std::filesystem::path weights;
  /// With `weights`: times prediction on this picture, from its pixels to its boxes on the host.
  std::filesystem::path source;
  bool trains = true;
  int batch = 16;
  /// By default the model's own.
  std::optional<int> imgsz;
  int classes = 10;
  std::string optimizer = "sgd";
  int warmup = 2;
  int steps = 10;
  /// Also times each launch alone.
  bool profiles = false;
  DecompositionRequest decomposition;
  HardwareRequest hardware;
};

struct BenchmarkResult {
  std::string device;
  DType precision = DType::kFloat32;
  /// The median.
  double seconds = 0;
  int64_t parameters = 0;
  /// Of one picture's forward convolutions.
  double gflops = 0;
  size_t peak_bytes = 0;
  std::vector<Program::Timing> launches;
};

BenchmarkResult run_benchmark(const Benchmark& job);

}  // namespace rankfold
