#include "train/classifier_training.h"

#include "io/files.h"
#include "layers/classification.h"
#include "train/class_evaluator.h"
#include "train/classifier_use.h"
#include "train/progress.h"

namespace rankfold {
namespace {

class ClassificationTask : public TrainingTask {
 public:
  ClassificationTask(const ClassifierTraining& job, const Classifier& classifier,
                     const LabelledPictures& training, const LabelledPictures& validation,
                     Arena& arena, DType precision)
      : job_(job),
        classifier_(classifier),
        validation_(validation),
        arena_(arena),
        loader_(arena.device(), training, classifier.scale, precision) {}

  Module& module() override { return *classifier_.net; }
  int samples_per_epoch() const override { return loader_.size(); }
  std::vector<LossTerm> loss_terms() const override {
    return {{"loss", "train/loss", true}, {"accuracy", "train/accuracy", true}};
  }

  void begin_epoch(int epoch) override {
    loader_.begin_epoch(Random(job_.seed).fork("data").fork(epoch), job_.augments);
  }

  Tensor record_loss(Pass& pass, int samples) override {
    const auto [images, labels] = loader_.record_next(pass.tape(), samples);
    return cross_entropy(pass.tape(), (*classifier_.net)(pass, images), labels);
  }

  Evaluation evaluate(const Weights& weights) override {
    if (!evaluator_) {
      evaluator_.emplace(classifier_, weights, validation_, arena_,
                         ClassEvaluator::Options{.chains = job_.hardware.chains});
    }
    const ClassificationMetrics metrics =
        score_classes(evaluator_->log_probabilities(), validation_.labels);
    return {.fitness = metrics.accuracy,
            .columns = {{"val/loss", metrics.loss},
                        {"metrics/accuracy_top1", metrics.accuracy},
                        {"metrics/accuracy_top5", metrics.top5},
                        {"metrics/precision", metrics.macro.precision},
                        {"metrics/recall", metrics.macro.recall},
                        {"metrics/specificity", metrics.macro.specificity},
                        {"metrics/f1", metrics.macro.f1}},
            .summary = fmt::format("loss {:.3f}  accuracy {:.4f}  top-5 {:.4f}", metrics.loss,
                                   metrics.accuracy, metrics.top5)};
  }

  void save(const std::filesystem::path& checkpoint) override {
    save_classifier(checkpoint, classifier_);
  }

 private:
  const ClassifierTraining& job_;
  const Classifier& classifier_;
  const LabelledPictures& validation_;
  Arena& arena_;
  ClassLoader loader_;
  std::optional<ClassEvaluator> evaluator_;
};

Classifier starting_classifier(const ClassifierTraining& job,
                               const std::vector<std::string>& names) {
  const Random random = Random(job.seed).fork("weights");
  const auto classes = static_cast<int>(names.size());
  if (job.weights.empty()) {
    return {ClassifierNet::named(job.model.empty() ? "vgg16" : job.model, classes, random), names,
            Classifier::usual_scale(classes)};
  }
  const Classifier source = load_classifier(job.weights);
  Classifier classifier{ClassifierNet::named(source.net->name(), classes, random), names,
                        source.scale};
  start_from(job, *source.net, source.net->name(), *classifier.net);
  return classifier;
}

}  // namespace

ClassifierTrainingResult train_classifier(const ClassifierTraining& job) {
  check_output_folder(job.out);
  const Hardware hardware = open_hardware(job.hardware);
  ClassDataset dataset = load_class_dataset(job.data);
  const bool has_test = dataset.test.size() > 0;
  const double holdout = job.holdout == 0 && !has_test ? 0.1 : job.holdout;
  const LabelledPictures held =
      holdout > 0 ? hold_out(dataset.train, holdout, job.seed) : LabelledPictures();
  const LabelledPictures& validation = holdout > 0 ? held : dataset.test;
  say("Pictures: {} to train on, and {} {} to choose the best epoch", dataset.train.size(),
      validation.size(), holdout > 0 ? "held out" : "of the test split");
  const TrainingRecipe recipe = classification_recipe(
      job.recipe, {.pictures = dataset.train.size(), .is_fine_tuning = !job.weights.empty()});

  const Classifier classifier = starting_classifier(job, dataset.class_names);
  ClassifierNet& net = *classifier.net;
  decompose(net, job.decomposition, !job.weights.empty());
  say("Model: {}, {} classes, {} parameters", net.name(), net.classes(), net.count_parameters());
  say("Optimizer: {}, lr {:.4g}", recipe.optimizer.name, recipe.optimizer.lr);

  Settings settings = settings_in_force(job, net, net.name(), hardware, recipe);
  settings.add("holdout", holdout);
  settings.add("augment", job.augments);
  Arena arena(hardware.device);
  ClassificationTask task(job, classifier, dataset.train, validation, arena, hardware.precision);
  RunFolder folder(job.out, "runs/classify/train", settings);
  const int best =
      train(task, arena, {hardware.precision, recipe, job.patience, job.hardware.chains}, folder);

  const ClassificationMetrics metrics =
      score(load_classifier(folder.best_checkpoint()), has_test ? dataset.test : held, hardware,
            {.chains = job.hardware.chains});
  write_file_atomically(folder.path() / "confusion.csv",
                        confusion_csv(metrics, dataset.class_names));
  return {folder.path(), dataset.class_names, best + 1, metrics};
}

}  // namespace rankfold
