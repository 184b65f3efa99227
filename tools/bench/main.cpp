// Times each kernel at the models' real shapes.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <regex>

#include "cases.h"
#include "core/program.h"
#include "core/random.h"

namespace rankfold::bench {
namespace {

std::vector<Cases>& registry() {
  static std::vector<Cases> all;
  return all;
}

double bytes_moved(const Tape& tape) {
  Binder binder;
  tape.launches().front().bind(binder);
  double bytes = 0;
  for (const auto& [region, writes] : binder.accesses()) {
    if (region.storage->is_planned()) continue;  // scratch
    bytes += static_cast<double>(region.end_element - region.first_element) /
             region.storage->stride * region.channels.size() * size_of(region.storage->dtype);
  }
  return bytes;
}

}  // namespace

Registration::Registration(Cases cases) { registry().push_back(cases); }

Tensor Setting::random(Shape shape, DType type, Layout layout) const {
  Tensor tensor = Tensor::allocate(device, shape, type, layout);
  const size_t bytes = tensor.region().storage->readable_bytes();
  std::vector<float> values(std::min<size_t>(bytes / size_of(type), 100003));
  Random generator(bytes);
  for (float& value : values) value = generator.uniform(-1, 1);
  const Tensor seed = Tensor::allocate(device, {.c = static_cast<int>(values.size())}, type);
  seed.upload(values);
  auto* data = tensor.view().as<std::byte>();
  size_t filled = values.size() * size_of(type);
  device.driver().copy(data, seed.view().data, filled);
  for (; filled < bytes; filled *= 2) {
    device.driver().copy(data + filled, data, std::min(filled, bytes - filled));
  }
  return tensor;
}

}  // namespace rankfold::bench

int main(int argc, char** argv) try {
  using namespace rankfold;
  std::string device_name = "auto";
  std::string precision = "auto";
  std::string filter;
  int batch = 8;
  int threads = 0;
  int repeats = 0;
  CLI::App app("Times each kernel at the models' real shapes.");
  app.add_option("--device", device_name);
  app.add_option("--precision", precision);
  app.add_option("--batch", batch);
  app.add_option("--threads", threads);
  app.add_option("--repeats", repeats);
  app.add_option("--filter", filter, "Only cases whose name has this regular expression");
  CLI11_PARSE(app, argc, argv);

  const Device device = Device::open(device_name, threads);
  const bench::Setting setting{device, device.precision(precision), batch};
  if (repeats == 0) repeats = device.is_cuda() ? 30 : 2;
  Arena arena(device);
  double total = 0;
  double total_flops = 0;
  fmt::print("{:44} {:>3} {:>10} {:>8} {:>9}\n", "kernel", "x", "us", "GB/s", "GFLOP/s");
  for (const bench::Cases cases : bench::registry()) {
    for (const bench::Case& c : cases(setting)) {
      if (!std::regex_search(c.name, std::regex(filter))) continue;
      Tape tape(device);
      c.record(tape);
      Program program(tape, arena);
      if (!device.is_cuda()) program.replay();
      const double seconds = program.time_launches(repeats).front().seconds;
      total += c.count * seconds;
      total_flops += c.count * c.flops;
      fmt::print("{:44} {:3} {:10.1f} {:8.1f} {:9.1f}\n", c.name, c.count, seconds * 1e6,
                 bench::bytes_moved(tape) / seconds / 1e9, c.flops / seconds / 1e9);
    }
  }
  fmt::print("total {:.3f} ms, {:.1f} GFLOP/s\n", total * 1e3, total_flops / total / 1e9);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
