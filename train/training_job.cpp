#include "train/training_job.h"

#include "core/error.h"
#include "decomp/factorise.h"
#include "layers/dense_kernels.h"
#include "layers/state.h"
#include "train/progress.h"

namespace rankfold {

void start_from(const TrainingJob& job, Module& source, const std::string& source_name,
                Module& net) {
  require_input(job.model.empty() || job.model == source_name, "{}: holds a {}, not a {}",
                job.weights.string(), source_name, job.model);
  const size_t fresh = transfer_matching(source, net).size();
  factorise_like(net, source);
  say("Weights: {}{}", job.weights.string(),
      fresh == 0 ? ""
                 : fmt::format("; {} tensors start afresh, for another number of classes", fresh));
}

Settings settings_in_force(const TrainingJob& job, Module& net, const std::string& model,
                           const Hardware& hardware, const TrainingRecipe& recipe) {
  const Schedule& schedule = recipe.schedule;
  const DecompositionRequest decomposition = job.decomposition.in_force();
  Settings settings;
  settings.add_text("data", job.data);
  settings.add_text("model", model);
  if (!job.weights.empty()) settings.add_text("weights", job.weights);
  const std::vector<const Conv*> chains = factorised_convolutions(net);
  settings.add_text("decomp", chains.empty() ? "none" : chains.front()->scheme());
  if (decomposition.rank) settings.add("rank", *decomposition.rank);
  if (decomposition.rank_ratio) settings.add("rank_ratio", *decomposition.rank_ratio);
  settings.add_text("device", hardware.device.description());
  settings.add_text("precision", name_of(hardware.precision));
  settings.add_text("chains", name_of(job.hardware.chains));
  settings.add("epochs", schedule.epochs);
  settings.add("batch", schedule.batch_size);
  settings.add("seed", job.seed);
  settings.add("patience", job.patience);
  settings.add_text("optimizer", recipe.optimizer.name);
  for (const auto& [name, option] : options_in_force(recipe.optimizer)) settings.add(name, option);
  settings.add("clip_norm", recipe.step.clip_norm);
  settings.add_text("schedule", name_of(schedule.curve));
  settings.add("lrf", schedule.lrf);
  settings.add("nbs", schedule.nominal_batch_size);
  settings.add("warmup_epochs", schedule.warmup_epochs);
  settings.add("warmup_momentum", schedule.warmup_momentum);
  settings.add("warmup_bias_lr", schedule.warmup_bias_lr);
  return settings;
}

}  // namespace rankfold
