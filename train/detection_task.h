// What the training loop needs in order to train a detector.
#pragma once

#include <optional>

#include "io/checkpoint.h"
#include "io/train_loader.h"
#include "train/detection_validator.h"
#include "train/trainer.h"

namespace rankfold {

class DetectionTask final : public TrainingTask {
 public:
  struct Options {
    TrainLoader::Options loading;
    DetectionValidator::Options validation;
    /// Mosaics stop at this epoch, counting from 0; never if it is negative.
    int first_plain_epoch = -1;
  };

  /// All that is passed by reference must outlive this.
  DetectionTask(const Detector& detector, const PictureCache& training,
                const PictureCache& validation, Arena& arena, const Options& options);

  Module& module() override { return *detector_->net; }
  int samples_per_epoch() const override { return loader_.size(); }
  std::vector<LossTerm> loss_terms() const override {
    return {{"box", "train/box_loss"}, {"cls", "train/cls_loss"}, {"dfl", "train/dfl_loss"}};
  }

  void begin_epoch(int epoch) override;
  Tensor record_loss(Pass& pass, int samples) override;
  Evaluation evaluate(const Weights& weights) override;
  void save(const std::filesystem::path& checkpoint) override;

  const DetectionMetrics& metrics_of(int epoch) const { return history_.at(epoch); }

 private:
  const Detector* detector_;
  const PictureCache* validation_;
  Arena* arena_;
  Options options_;
  TrainLoader loader_;
  std::optional<DetectionValidator> validator_;
  std::vector<DetectionMetrics> history_;
};

}  // namespace rankfold
