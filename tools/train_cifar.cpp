#include <fmt/format.h>

#include "cli/command_line.h"
#include "cli/output.h"
#include "core/stopwatch.h"

namespace rankfold::cli {
namespace {

void define(CLI::App& app, ClassifierTraining& job, bool& json) {
  add_training_options(app, job,
                       "CIFAR-10 or CIFAR-100 as downloaded, or folders of pictures by class",
                       fmt::format("{}", fmt::join(ClassifierNet::names(), ", ")));
  app.add_option("--holdout", job.holdout,
                 "The share of the training pictures that chooses the best epoch, in place of the "
                 "test pictures")
      ->check(fraction());
  app.add_flag_callback(
      "--no-augment", [&job] { job.augments = false; }, "No random crops or flips");
  add_json_flag(app, json);
  app.callback([&] {
    const Stopwatch stopwatch;
    const ClassifierTrainingResult result = train_classifier(job);
    print(result, stopwatch.seconds(), json);
  });
}

}  // namespace
}  // namespace rankfold::cli

int main(int argc, char** argv) {
  rankfold::ClassifierTraining job;
  bool json = false;
  return rankfold::cli::run("Trains a classifier of small pictures, dense or factorised.", argc,
                            argv, [&](CLI::App& app) { rankfold::cli::define(app, job, json); });
}
