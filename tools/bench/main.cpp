// Times each kernel at the models' real shapes, as a share of what the hardware allows.
#include <fmt/core.h>

#include <regex>

#include "../cli/command_line.h"
#include "cases.h"
#include "core/program.h"
#include "core/random.h"
#include "kernels/limits.h"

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

struct Options {
  HardwareRequest hardware;
  std::string model = "yolov8n";
  int imgsz = 640;
  int batch = 8;
  int repeats = 0;
  std::string filter;
};

class Timer {
 public:
  Timer(const Device& device, int repeats)
      : arena_(device),
        repeats_(repeats > 0        ? repeats
                 : device.is_cuda() ? 30
                                    : 3) {}

  /// Of the tape's one launch, with its operands in cache as far as they fit.
  double seconds(const Tape& tape) {
    Program program(tape, arena_);
    if (!tape.device().is_cuda()) program.replay();
    return program.time_launches(repeats_).front().seconds;
  }

 private:
  Arena arena_;
  int repeats_;
};

struct Limits {
  double bytes_per_second;
  double flops_per_second;

  double least_seconds(double bytes, double flops) const {
    return std::max(bytes / bytes_per_second, flops / flops_per_second);
  }
};

Limits measure_limits(const Setting& setting, Timer& timer) {
  // Well beyond any cache.
  constexpr Shape kCopied{.n = 128, .c = 1 << 20};
  constexpr size_t kBytes = sizeof(float) * kCopied.n * kCopied.c;
  const Tensor from = setting.random(kCopied, DType::kFloat32);
  const Tensor to = Tensor::allocate(setting.device, kCopied, DType::kFloat32);
  Tape copy(setting.device);
  copy.launch("", [=](Binder& bind) {
    return CopyBytes{bind.read(from).data, bind.write(to).data, kBytes};
  });
  Tape spin(setting.device);
  spin.launch("",
              [=](Binder& bind) { return SpinArithmetic{setting.dtype, bind.write<float>(to)}; });
  const double flops =
      setting.device.visit([&](auto on) { return flops_of(SpinArithmetic{setting.dtype}, on); });
  // A neighbour on the machine can only make these slower.
  const auto least_seconds = [&](const Tape& tape) {
    return std::min({timer.seconds(tape), timer.seconds(tape), timer.seconds(tape)});
  };
  return {2 * kBytes / least_seconds(copy), flops / least_seconds(spin)};
}

/// Times cuDNN on the cases that it can run too.
class CudnnBaseline {
 public:
  /// What to print beside a case that took `seconds`.
  std::string compare(const Case& c, double seconds, const Device& device, Timer& timer) {
    Tape tape(device);
    if (c.record_by_cudnn) c.record_by_cudnn(tape);
    if (tape.launches().empty()) return "";
    const double baseline = timer.seconds(tape);
    own_total_ += c.count * seconds;
    total_ += c.count * baseline;
    return fmt::format(" {:10.1f}", baseline * 1e6);
  }

  void print_total() const {
    if (total_ == 0) return;
    fmt::print("Those that cuDNN ran too: {:.3f} ms; cuDNN {:.3f} ms, {:.2f} times as long\n",
               own_total_ * 1e3, total_ * 1e3, total_ / own_total_);
  }

 private:
  double own_total_ = 0;
  double total_ = 0;
};

std::regex to_regex(const std::string& pattern) try {
  return std::regex(pattern);
} catch (const std::regex_error& error) {
  reject_input("--filter '{}': {}", pattern, error.what());
}

void time_kernels(const Options& options) {
  const std::regex filter = to_regex(options.filter);
  const Hardware hardware = open_hardware(options.hardware);
  YoloV8 net(YoloV8Config::named(options.model, 10), Random(0));
  const Setting setting{hardware.device, hardware.precision, options.batch,
                        usable_imgsz(options.imgsz), &net};
  Timer timer(setting.device, options.repeats);
  const Limits limits = measure_limits(setting, timer);
  fmt::print("Measured limits: {:.0f} GB/s, {:.0f} GFLOP/s\n", limits.bytes_per_second / 1e9,
             limits.flops_per_second / 1e9);

  double total = 0;
  double least_total = 0;
  CudnnBaseline cudnn;
  fmt::print("{:44} {:>3} {:>10} {:>8} {:>9} {:>9}{}\n", "kernel", "x", "us", "GB/s", "GFLOP/s",
             "of limit", setting.device.is_cuda() ? "   cuDNN us" : "");
  for (const Cases cases : registry()) {
    for (const Case& c : cases(setting)) {
      if (!std::regex_search(c.name, filter)) continue;
      Tape tape(setting.device);
      c.record(tape);
      const double seconds = timer.seconds(tape);
      const double bytes = bytes_moved(tape);
      const double least = limits.least_seconds(bytes, c.flops);
      total += c.count * seconds;
      least_total += c.count * least;
      fmt::print("{:44} {:3} {:10.1f} {:8.1f} {:9.1f} {:8.0f}%{}\n", c.name, c.count, seconds * 1e6,
                 bytes / seconds / 1e9, c.flops / seconds / 1e9, 100 * least / seconds,
                 cudnn.compare(c, seconds, setting.device, timer));
    }
  }
  if (total == 0) return;
  fmt::print("In all, each x times: {:.3f} ms, {:.0f}% of the limit\n", total * 1e3,
             100 * least_total / total);
  cudnn.print_total();
}

void define(CLI::App& app, Options& options) {
  app.add_option("--model", options.model, "yolov8n, s, m, l or x, with 10 classes");
  app.add_option("--imgsz", options.imgsz);
  app.add_option("--batch", options.batch)->check(cli::count_up_to(4096));
  app.add_option("--repeats", options.repeats, "Runs of each kernel; 0 to suit the device")
      ->check(cli::count_up_to(10000, 0));
  app.add_option("--filter", options.filter, "Only kernels whose name has this regular expression");
  cli::add_hardware_options(app, options.hardware);
  app.remove_option(app.get_option("--chains"));
  app.callback([&] { time_kernels(options); });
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

int main(int argc, char** argv) {
  rankfold::bench::Options options;
  return rankfold::cli::run("Times each kernel at a model's real shapes.", argc, argv,
                            [&](CLI::App& app) { rankfold::bench::define(app, options); });
}
