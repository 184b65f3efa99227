#include "landscape.h"

#include <fmt/format.h>

#include <memory>

#include "command_line.h"
#include "json.h"
#include "train/landscape_tables.h"
#include "train/progress.h"

namespace rankfold::cli {
namespace {

struct Job {
  landscape::Request request;
  bool json = false;
};

Json to_json(const landscape::Trial& trial) {
  Json object{
      {"name", trial.settings.name}, {"lr", trial.settings.lr}, {"diverged", trial.diverged}};
  for (const auto& [name, value] : trial.figures) object[name] = value;
  for (const auto& [key, value] : options_in_force(trial.settings)) {
    object["options"][key] = Json::parse(value);
  }
  return object;
}

void run_landscape(const Job& job) {
  const Stopwatch stopwatch;
  const landscape::Comparison comparison = landscape::compare(job.request);
  const std::string folder = landscape::save(comparison, job.request.out).string();
  say("The paths and their picture are in {}", folder);
  if (!job.json) return fmt::print("{}", landscape::format_table(comparison));
  Json object{{"function", comparison.problem->name},
              {"steps", comparison.steps},
              {"folder", folder},
              {"seconds", stopwatch.seconds()}};
  for (const landscape::Trial& trial : comparison.trials) {
    object["optimizers"].push_back(to_json(trial));
  }
  print_json(object);
}

}  // namespace

void define_landscape(CLI::App& command) {
  const auto job = std::make_shared<Job>();
  landscape::Request& request = job->request;
  command
      .add_option("--function", request.function,
                  fmt::format("{}", fmt::join(landscape::problem_names(), ", ")))
      ->required();
  command.add_option("--optimizer", request.optimizers, "By default, all the element-wise ones")
      ->delimiter(',')
      ->default_str("");
  command
      .add_option("--set", request.options, "KEY=VALUE, for the optimizers that have the option")
      ->default_str("");
  // Callbacks run in the order of definition, so this adds to what --set gave.
  command
      .add_option_function<std::string>(
          "--lr", [&request](const std::string& rate) { request.options.push_back("lr=" + rate); },
          "One rate for all; by default each gets its best from a list")
      ->type_name("FLOAT");
  command.add_option("--steps", request.steps, "By default, those of the function's protocol")
      ->check(count_up_to(landscape::kMostSteps));
  command.add_option("--out", request.out,
                     "A new or empty folder; by default runs/landscape/FUNCTION");
  command.add_option("--device", request.device, "auto, cpu, cuda or cuda:N");
  add_json_flag(command, job->json);
  command.callback([job] { run_landscape(*job); });
}

}  // namespace rankfold::cli
