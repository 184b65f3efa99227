#include "optim/schedule.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/error.h"

namespace rankfold {
namespace {

void check(const Schedule& schedule) {
  const std::pair<const char*, double> amounts[] = {{"lr0", schedule.lr0},
                                                    {"lrf", schedule.lrf},
                                                    {"warmup_epochs", schedule.warmup_epochs},
                                                    {"warmup_bias_lr", schedule.warmup_bias_lr}};
  for (const auto& [name, value] : amounts) {
    require_input(std::isfinite(value) && value >= 0,
                  "{} is {}, but must be a finite number, 0 or more", name, value);
  }
  for (const auto& [name, value] : {std::pair{"momentum", schedule.momentum},
                                    std::pair{"warmup_momentum", schedule.warmup_momentum}}) {
    require_input(value >= 0 && value < 1,
                  "{} is {}, but must be from 0 up to, but not including, 1", name, value);
  }
  const std::pair<const char*, int> counts[] = {
      {"the number of epochs", schedule.epochs},
      {"the number of batches in an epoch", schedule.batches_per_epoch},
      {"the batch size", schedule.batch_size},
      {"the nominal batch size", schedule.nominal_batch_size}};
  for (const auto& [name, value] : counts) {
    require_input(value > 0, "{} is {}, but must be at least 1", name, value);
  }
}

/// The recipe's counts round halves to even.
double round_count(double count, double least) { return std::max(least, std::nearbyint(count)); }

double nominal_batches(const Schedule& schedule) {
  return static_cast<double>(schedule.nominal_batch_size) / schedule.batch_size;
}

double rate_at(const Schedule& schedule, int64_t batch) {
  const int64_t counted = schedule.is_smooth ? batch : batch - batch % schedule.batches_per_epoch;
  const double progress = static_cast<double>(counted) /
                          (static_cast<double>(schedule.epochs) * schedule.batches_per_epoch);
  if (schedule.curve == RateCurve::kConstant) return schedule.lr0;
  if (schedule.curve == RateCurve::kStep) {
    const auto falls =
        std::ranges::count_if(std::array{0.3, 0.6, 0.8}, [&](double at) { return progress >= at; });
    return schedule.lr0 * std::pow(0.2, falls);
  }
  const double remaining = schedule.curve == RateCurve::kCosine
                               ? (1 + std::cos(std::numbers::pi * progress)) / 2
                               : 1 - progress;
  return schedule.lr0 * (schedule.lrf + (1 - schedule.lrf) * remaining);
}

class Warmup {
 public:
  explicit Warmup(const Schedule& schedule) {
    if (schedule.warmup_epochs == 0) return;
    batches_ = round_count(schedule.warmup_epochs * schedule.batches_per_epoch,
                           schedule.least_warmup_batches);
  }

  /// Where the line from `start` to `end` is, at that batch of the whole run.
  double ramp(int64_t batch, double start, double end) const {
    const auto done = static_cast<double>(batch);
    return done < batches_ ? (end - start) / batches_ * done + start : end;
  }

 private:
  double batches_ = 0;
};

}  // namespace

std::vector<StepControls> controls_of_epoch(const Schedule& schedule, int epoch) {
  check(schedule);
  require(epoch >= 0 && epoch < schedule.epochs, "schedule: there is no epoch {} among {}", epoch,
          schedule.epochs);
  const Warmup warmup(schedule);
  const int64_t first = int64_t{epoch} * schedule.batches_per_epoch;

  std::vector<StepControls> controls;
  // Accumulation runs on across the ends of epochs, so it is followed from the first batch.
  int accumulated = 0;
  for (int64_t batch = 0; batch < first + schedule.batches_per_epoch; ++batch) {
    const bool updates =
        ++accumulated >= round_count(warmup.ramp(batch, 1, nominal_batches(schedule)), 1);
    if (updates) accumulated = 0;
    if (batch < first) continue;
    const double rate = rate_at(schedule, batch);
    const auto ramp = [&](double start, double end) {
      return static_cast<float>(warmup.ramp(batch, start, end));
    };
    controls.push_back({.weight_rate = ramp(0, rate),
                        .norm_scale_rate = ramp(0, rate),
                        .bias_rate = ramp(schedule.warmup_bias_lr, rate),
                        .momentum = ramp(schedule.warmup_momentum, schedule.momentum),
                        .updates = updates});
  }
  return controls;
}

double weight_decay_scale(const Schedule& schedule) {
  check(schedule);
  return round_count(nominal_batches(schedule), 1) / nominal_batches(schedule);
}

}  // namespace rankfold
