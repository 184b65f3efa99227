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

/// An option that takes the `name_of` one of `choices`.
template <class Choice>
CLI::Option* add_choice(CLI::App& command, const char* flag, Choice& chosen,
                        std::initializer_list<Choice> choices, const char* description) {
  std::map<std::string, Choice> by_name;
  for (const Choice choice : choices) by_name[name_of(choice)] = choice;
  return command
      .add_option_function<std::string>(
          flag, [&chosen, by_name](const std::string& name) { chosen = by_name.at(name); },
          description)
      ->check(CLI::IsMember(by_name))
      ->default_str(name_of(chosen));
}

void add_recipe_options(CLI::App& command, RecipeRequest& recipe) {
  using enum RateCurve;
  const std::string usual_group = command.option_defaults()->get_group();
  command.option_defaults()->group(kRecipeGroup);
  command.add_option("--optimizer", recipe.optimizer,
                     fmt::format("{}", fmt::join(optimizer_names(), ", ")));
  command.add_option("--lr", recipe.lr, "The peak rate; by default one that suits the job");
  command.add_option("--weight-decay", recipe.weight_decay, "By default 0.0005");
  command
      .add_option("--set", recipe.optimizer_options,
                  "An option of the optimizer, such as beta1=0.95")
      ->type_name("KEY=VALUE")
      ->default_str("");
  command.add_option("--clip-norm", recipe.step.clip_norm,
                     "The gradient's greatest norm; 0 for any");
  add_choice(command, "--schedule", recipe.schedule.curve, {kConstant, kLinear, kCosine, kStep},
             "How the rate falls");
  command.add_option("--lrf", recipe.schedule.lrf,
                     "Where a line or cosine ends, as a share of --lr");
  command.add_option("--warmup-epochs", recipe.warmup_epochs, "How long the rate rises at first");
  command.add_option("--warmup-bias-lr", recipe.warmup_bias_lr, "The rate at which biases start");
  command.option_defaults()->group(usual_group);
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
  using enum ChainMode;
  add_choice(command, "--chains", request.chains, {kCheapest, kLinks, kRebuilt},
             "Run factorised layers link by link, as rebuilt dense kernels, or as is faster")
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

void add_training_options(CLI::App& command, TrainingJob& job, const char* data,
                          const std::string& models) {
  command.add_option("--data", job.data, data)->required();
  command.add_option("--model", job.model, models + "; by default that of --weights, or the first");
  command.add_option("--weights", job.weights, "A checkpoint or state dict to fine-tune");
  command.add_option("--epochs", job.recipe.schedule.epochs)->check(count_up_to(1000000));
  command.add_option("--batch", job.recipe.schedule.batch_size)->check(count_up_to(4096));
  command.add_option("--seed", job.seed);
  command
      .add_option("--patience", job.patience, "Stop after so many epochs without a gain; 0: never")
      ->check(count_up_to(1000000, 0));
  command.add_option("--out", job.out, "A new or empty folder; by default a new one under runs/");
  add_decomposition_options(command, job.decomposition);
  add_hardware_options(command, job.hardware);
  add_recipe_options(command, job.recipe);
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
