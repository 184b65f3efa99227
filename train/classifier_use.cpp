#include "train/classifier_use.h"

#include <cmath>

#include "train/progress.h"

namespace rankfold {
namespace {

std::vector<float> log_probabilities(const Classifier& classifier, const LabelledPictures& pictures,
                                     const Hardware& hardware,
                                     const ClassEvaluator::Options& options) {
  const Weights weights(*classifier.net, hardware.device, hardware.precision);
  Arena arena(hardware.device);
  return ClassEvaluator(classifier, weights, pictures, arena, options).log_probabilities();
}

}  // namespace

ClassDataset load_class_dataset(const std::filesystem::path& path) {
  ClassDataset dataset = open_class_dataset(path);
  for (const Problem& problem : dataset.problems) say("Note: {}", to_string(problem));
  return dataset;
}

ClassificationMetrics score(const Classifier& classifier, const LabelledPictures& pictures,
                            const Hardware& hardware, const ClassEvaluator::Options& options) {
  return score_classes(log_probabilities(classifier, pictures, hardware, options), pictures.labels);
}

ClassifierValidationResult validate(const Classifier& classifier, const Validation& job) {
  const Hardware hardware = open_hardware(job.hardware);
  const ClassDataset dataset = load_class_dataset(job.data);
  check_classes({job.weights, classifier.net->classes(), classifier.class_names}, job.data,
                dataset.class_names);
  const bool has_test = dataset.test.size() > 0;
  if (!has_test)
    say("Note: {} has no test split, so all its pictures are scored", job.data.string());
  return {dataset.class_names, score(classifier, has_test ? dataset.test : dataset.train, hardware,
                                     {job.options.batch, job.hardware.chains})};
}

ClassifierPredictionResult predict(const Classifier& classifier, const Prediction& job) {
  const Hardware hardware = open_hardware(job.hardware);
  ClassifierPredictionResult result{classifier.display_names()};
  LabelledPictures inputs;
  for_each_picture(job.source, [&](const std::filesystem::path& file, const Image& picture) {
    result.pictures.push_back({file, picture.size()});
    std::ranges::copy(to_class_input(picture), std::back_inserter(inputs.pixels));
    inputs.labels.push_back(0);
  });

  const std::vector<float> rows =
      log_probabilities(classifier, inputs, hardware, {.chains = job.hardware.chains});
  const size_t classes = result.class_names.size();
  for (size_t index = 0; index < result.pictures.size(); ++index) {
    const auto row = std::span(rows).subspan(index * classes, classes);
    for (const int id : likeliest(row, 5))
      result.pictures[index].guesses.push_back({id, std::exp(row[id])});
  }
  return result;
}

}  // namespace rankfold
