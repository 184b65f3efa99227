// The one training loop.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "train/recipe.h"
#include "train/run_folder.h"
#include "train/stepper.h"

namespace rankfold {

struct Evaluation {
  /// The best epoch is the last one with the highest fitness.
  double fitness = 0;
  /// For results.csv.
  Columns columns;
  /// For the progress line.
  std::string summary;
};

/// A number that each training step reports.
struct LossTerm {
  /// For the progress line, and for results.csv.
  std::string label;
  std::string column;
  /// Whether a short batch counts for less in an epoch's mean. In Ultralytics' it does not.
  bool weighs_samples = false;
};

/// A model with its data and its loss.
class TrainingTask {
 public:
  virtual ~TrainingTask() = default;

  virtual Module& module() = 0;
  virtual int samples_per_epoch() const = 0;
  virtual std::vector<LossTerm> loss_terms() const = 0;

  virtual void begin_epoch(int epoch) = 0;
  /// As `Stepper::RecordLoss`.
  virtual Tensor record_loss(Pass& pass, int samples) = 0;

  /// Gets the same `Weights` every epoch, with new values.
  virtual Evaluation evaluate(const Weights& weights) = 0;
  /// Writes the module's host values.
  virtual void save(const std::filesystem::path& checkpoint) = 0;
};

struct TrainingOptions {
  DType precision = DType::kFloat32;
  TrainingRecipe recipe;
  /// Epochs without a gain in fitness after which training stops; 0 for never.
  int patience = 100;
  ChainMode chains = ChainMode::kCheapest;
};

/// Trains, and after each epoch validates and saves. Returns the best epoch, counting from 0.
///
/// An isolated batch that is not finite is skipped. If that persists, this throws, and the
/// checkpoints of the earlier epochs stay.
int train(TrainingTask& task, Arena& arena, const TrainingOptions& options, RunFolder& folder);

}  // namespace rankfold
