#include "command_line.h"

#include <fmt/format.h>

#include <cstdio>
#include <new>

#include "core/error.h"
#include "decomp/factorise.h"

namespace rankfold::cli {
namespace {

constexpr int kBadInput = 2;

int fail(const char* cause, int status) {
  std::fprintf(stderr, "Error: %s\n", cause);
  return status;
}

}  // namespace

CLI::Validator count_up_to(int most, int least) { return CLI::Range(least, most); }

CLI::Validator fraction() {
  // CLI::Range lets a NaN through.
  return {[](const std::string& text) {
            const double value = std::strtod(text.c_str(), nullptr);
            return value >= 0 && value <= 1 ? "" : text + " is not between 0 and 1";
          },
          "in [0 - 1]"};
}

void add_hardware_options(CLI::App& command, HardwareRequest& request) {
  const char* group = "Hardware";
  command.add_option("--device", request.device, "auto, cpu, cuda or cuda:N")->group(group);
  command.add_option("--precision", request.precision, "auto, fp32 or bf16")->group(group);
  command.add_option("--threads", request.threads, "CPU threads; 0 for all")
      ->check(count_up_to(1024, 0))
      ->group(group);

  std::map<std::string, ChainMode> modes;
  for (const ChainMode mode : {ChainMode::kCheapest, ChainMode::kLinks, ChainMode::kRebuilt}) {
    modes[name_of(mode)] = mode;
  }
  command
      .add_option_function<std::string>(
          "--chains",
          [&request, modes](const std::string& name) { request.chains = modes.at(name); },
          "Run factorised layers link by link, as rebuilt dense kernels, or as is faster")
      ->check(CLI::IsMember(modes))
      ->default_str(name_of(request.chains))
      ->group(group);
}

void add_decomposition_options(CLI::App& command, DecompositionRequest& request) {
  const char* group = "Factorisation";
  command
      .add_option("--decomp", request.scheme,
                  fmt::format("none, {}", fmt::join(scheme_names(), ", ")))
      ->group(group);
  auto* rank = command.add_option("--rank", request.rank, "The same rank for every layer");
  rank->group(group);
  command.add_option("--rank-ratio", request.rank_ratio, "Ranks as a share of the channels (0.5)")
      ->excludes(rank)
      ->group(group);
}

void add_json_flag(CLI::App& command, bool& json) {
  command.add_flag("--json", json, "Print the result as one JSON object");
}

void add_max_det_option(CLI::App& command, int& most_detections) {
  command.add_option("--max-det", most_detections, "The most detections kept for a picture")
      ->check(count_up_to(10000));
}

int run(const char* description, int argc, char** argv,
        const std::function<void(CLI::App&)>& define) noexcept {
  try {
    CLI::App app(description);
    app.option_defaults()->always_capture_default();
    app.set_version_flag("--version", RANKFOLD_VERSION);
    define(app);
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? EXIT_SUCCESS : kBadInput;
    }
    return std::fflush(stdout) == 0 ? EXIT_SUCCESS : fail("cannot print the result", EXIT_FAILURE);
  } catch (const InputError& error) {
    return fail(error.what(), kBadInput);
  } catch (const std::bad_alloc&) {
    return fail("out of memory; try a smaller --batch or --imgsz", EXIT_FAILURE);
  } catch (const std::exception& error) {
    return fail(error.what(), EXIT_FAILURE);
  }
}

}  // namespace rankfold::cli
