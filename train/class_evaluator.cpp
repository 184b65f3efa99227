#include "train/class_evaluator.h"

#include "layers/classification.h"

namespace rankfold {

ClassEvaluator::ClassEvaluator(const Classifier& classifier, const Weights& weights,
                               const LabelledPictures& pictures, Arena& arena,
                               const Options& options)
    : loader_(arena.device(), pictures, classifier.scale, weights.precision()),
      output_(Tensor::allocate(arena.device(), {.n = options.batch, .c = classifier.net->classes()},
                               DType::kFloat32)),
      inference_(
          weights, arena,
          [this, &net = *classifier.net](Pass& pass, Shape shape) {
            const Tensor images = loader_.record_next(pass.tape(), shape.n).images;
            log_softmax(pass.tape(), net(pass, images), output_.window(0, shape));
          },
          options.chains) {}

std::vector<float> ClassEvaluator::log_probabilities() {
  loader_.rewind();
  inference_.refresh();
  std::vector<float> all;
  const Shape most = output_.shape();
  for (int first = 0; first < loader_.size(); first += most.n) {
    const Shape shape{.n = std::min(most.n, loader_.size() - first), .c = most.c};
    inference_.run(shape);
    std::ranges::copy(output_.window(0, shape).download(), std::back_inserter(all));
  }
  return all;
}

}  // namespace rankfold
