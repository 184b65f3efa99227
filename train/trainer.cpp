#include "train/trainer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <thread>
#include <utility>

#include "train/progress.h"

namespace rankfold {
namespace {

constexpr int kMostSkippedInARow = 10;

/// The mean of each term over the batches whose loss was finite.
class LossMeans {
 public:
  LossMeans(std::vector<LossTerm> terms, int samples, int batch)
      : terms_(std::move(terms)),
        sums_(terms_.size()),
        weights_(terms_.size()),
        samples_(samples),
        batch_(batch) {}

  /// `log` holds the terms of all batches so far.
  void catch_up(std::span<const float> log) {
    for (; (batches_ + 1) * terms_.size() <= log.size(); ++batches_) {
      const auto terms = log.subspan(batches_ * terms_.size(), terms_.size());
      if (!std::isfinite(std::accumulate(terms.begin(), terms.end(), 0.0F))) {
        ++bad_in_a_row_;
        continue;
      }
      for (size_t term = 0; term < terms_.size(); ++term) {
        const int weight =
            terms_[term].weighs_samples ? std::min(batch_, samples_ - batches_ * batch_) : 1;
        sums_[term] += 1.0 * weight * terms[term];
        weights_[term] += weight;
      }
      bad_in_a_row_ = 0;
    }
  }

  int batches() const { return batches_; }
  int bad_in_a_row() const { return bad_in_a_row_; }

  Columns columns() const {
    Columns means;
    for (size_t term = 0; term < terms_.size(); ++term) {
      means.emplace_back(terms_[term].column, sums_[term] / weights_[term]);
    }
    return means;
  }

  std::string summary() const {
    std::string text;
    for (size_t term = 0; term < terms_.size(); ++term) {
      text += fmt::format("{} {:.3f}  ", terms_[term].label, sums_[term] / weights_[term]);
    }
    return text;
  }

 private:
  std::vector<LossTerm> terms_;
  std::vector<double> sums_;
  std::vector<int> weights_;
  int samples_;
  int batch_;
  int batches_ = 0;
  int bad_in_a_row_ = 0;
};

OptimizerSettings with_scaled_decay(const TrainingRecipe& recipe) {
  OptimizerSettings optimizer = recipe.optimizer;
  optimizer.weight_decay *= weight_decay_scale(recipe.schedule);
  return optimizer;
}

class Trainer {
 public:
  Trainer(TrainingTask& task, Arena& arena, const TrainingOptions& options, RunFolder& folder)
      : task_(task),
        device_(arena.device()),
        options_(options),
        folder_(folder),
        stepper_(task.module(), arena,
                 {.precision = options.precision,
                  .optimizer = with_scaled_decay(options.recipe),
                  .step = options.recipe.step,
                  .batches_per_epoch = options.recipe.schedule.batches_per_epoch,
                  .loss_terms = static_cast<int>(task.loss_terms().size()),
                  .chains = options.chains},
                 [&task](Pass& pass, int samples) { return task.record_loss(pass, samples); }) {}

  int run() {
    int best_epoch = 0;
    int last_gain = 0;
    double best_fitness = 0;
    for (int epoch = 0; epoch < options_.recipe.schedule.epochs; ++epoch) {
      const double fitness = run_epoch(epoch);
      stepper_.average().copy_to_module();
      task_.save(folder_.last_checkpoint());
      if (fitness > best_fitness || best_fitness == 0) last_gain = epoch;
      if (fitness >= best_fitness) {
        task_.save(folder_.best_checkpoint());
        best_fitness = fitness;
        best_epoch = epoch;
      }
      if (options_.patience > 0 && epoch - last_gain >= options_.patience) {
        say("Stopping: no gain for {} epochs", options_.patience);
        break;
      }
    }
    return best_epoch;
  }

 private:
  /// Returns the fitness.
  double run_epoch(int epoch) {
    const Schedule& schedule = options_.recipe.schedule;
    const std::vector<StepControls> controls = controls_of_epoch(schedule, epoch);
    task_.begin_epoch(epoch);
    stepper_.begin_epoch(controls);

    const int64_t samples = task_.samples_per_epoch();
    ProgressBar bar(fmt::format("Epoch {}/{}", epoch + 1, schedule.epochs), samples,
                    samples * (schedule.epochs - epoch - 1));
    const LossMeans losses = run_steps(bar);
    bar.finish(losses.summary());
    check_health(epoch, losses);

    const Evaluation evaluation = task_.evaluate(stepper_.average());
    for (const auto& [name, value] : evaluation.columns) {
      if (!std::isfinite(value)) diverge(epoch, fmt::format("{} is not finite", name));
    }
    say("  {}", evaluation.summary);
    Columns row{{"epoch", epoch + 1}, {"time", since_start_.seconds()}};
    std::ranges::copy(losses.columns(), std::back_inserter(row));
    std::ranges::copy(evaluation.columns, std::back_inserter(row));
    row.insert(row.end(), {{"lr/pg0", controls.back().weight_rate},
                           {"lr/pg1", controls.back().norm_scale_rate},
                           {"lr/pg2", controls.back().bias_rate}});
    folder_.add_results(row);
    return evaluation.fitness;
  }

  /// A GPU is handed the whole epoch as fast as it takes it, and is only watched.
  LossMeans run_steps(ProgressBar& bar) {
    const int samples = task_.samples_per_epoch();
    const int batch = options_.recipe.schedule.batch_size;
    LossMeans losses(task_.loss_terms(), samples, batch);
    const auto watch = [&] {
      losses.catch_up(stepper_.losses());
      if (bar.is_due()) bar.update(std::min(samples, losses.batches() * batch), losses.summary());
    };
    for (int first = 0; first < samples && losses.bad_in_a_row() < kMostSkippedInARow;
         first += batch) {
      stepper_.step(std::min(batch, samples - first));
      watch();
    }
    while (!device_.driver().is_idle()) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      watch();
    }
    watch();
    return losses;
  }

  [[noreturn]] void diverge(int epoch, const std::string& cause) const {
    throw std::runtime_error(
        fmt::format("training diverged in epoch {}: {}. Try a lower --lr than {:.4g}.{}", epoch + 1,
                    cause, options_.recipe.schedule.lr0,
                    epoch == 0 ? "" : " The checkpoints of the earlier epochs are whole."));
  }

  void check_health(int epoch, const LossMeans& losses) {
    const OptimizerStatus status = stepper_.optimizer().status();
    const int skipped = status.skipped - std::exchange(skipped_before_, status.skipped);
    if (skipped == losses.batches() ||
        std::max(status.skipped_in_a_row, losses.bad_in_a_row()) >= kMostSkippedInARow) {
      diverge(epoch, fmt::format("the loss or its gradient was not finite in {} batches", skipped));
    }
    if (skipped > 0) say("  Skipped {} batches whose gradient was not finite", skipped);
  }

  TrainingTask& task_;
  const Device& device_;
  const TrainingOptions& options_;
  RunFolder& folder_;
  Stepper stepper_;
  Stopwatch since_start_;
  int skipped_before_ = 0;
};

}  // namespace

int train(TrainingTask& task, Arena& arena, const TrainingOptions& options, RunFolder& folder) {
  return Trainer(task, arena, options, folder).run();
}

}  // namespace rankfold
