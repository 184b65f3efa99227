#include "layers/dense_kernels.h"

#include <algorithm>

#include "core/error.h"
#include "kernels/elementwise.h"
#include "layers/matrix_products.h"

namespace rankfold {
namespace {

Tensor planned_kernel(Shape shape) {
  return Tensor::planned(shape, DType::kFloat32, Layout::kDense);
}

/// A convolution's links, multiplied from the first on: step s folds in link s + 1.
struct Chain {
  const Conv* conv;
  std::vector<Product> steps;

  Chain(const Conv& of, const Weights& weights) : conv(&of) {
    Tensor so_far = weights.part(weights.values(), of.links().front().weight);
    for (const Link& link : std::span(of.links()).subspan(1)) {
      // The link's taps become the outer index of the result's, and those so far the inner one.
      const Shape outer = link.weight.shape;
      const Shape inner = so_far.shape();
      require(outer.w == 1 || inner.h == 1, "{}: cannot multiply a 1 x k link onto a k x 1 one",
              of.spec().name);
      const int rows = (link.depthwise ? 1 : outer.n) * outer.h * outer.w;
      const int columns = inner.h * inner.w * inner.c;
      const Tensor result =
          planned_kernel({outer.n, outer.h * inner.h, outer.w * inner.w, inner.c});
      steps.push_back({.left = {weights.part(weights.values(), link.weight), rows, outer.c},
                       .right = {so_far, outer.c, columns},
                       .result = {result, rows, columns}});
      so_far = result;
    }
  }

  Tensor& kernel() { return steps.back().result.tensor; }
};

std::vector<Chain> chains_of(const std::vector<const Conv*>& convolutions, const Weights& weights) {
  std::vector<Chain> chains;
  chains.reserve(convolutions.size());
  for (const Conv* conv : convolutions) chains.emplace_back(*conv, weights);
  return chains;
}

size_t most_steps(const std::vector<Chain>& chains) {
  size_t most = 0;
  for (const Chain& chain : chains) most = std::max(most, chain.steps.size());
  return most;
}

void multiply(Tape& tape, const std::vector<Chain>& chains) {
  for (size_t step = 0; step < most_steps(chains); ++step) {
    std::vector<Product> products;
    for (const Chain& chain : chains) {
      if (step < chain.steps.size()) products.push_back(chain.steps[step]);
    }
    multiply(tape, "multiply factors", products);
  }
}

/// Back-propagates each chain's `gradients` of its kernel to its factors' parts of `flat`.
void project(Tape& tape, const Weights& weights, const std::vector<Chain>& chains,
             std::vector<Tensor> gradients, const Tensor& flat, bool accumulates) {
  for (size_t step = most_steps(chains); step-- > 0;) {
    std::vector<Product> products;
    for (size_t index = 0; index < chains.size(); ++index) {
      if (step >= chains[index].steps.size()) continue;
      const Product& forward = chains[index].steps[step];
      const auto of_link = [&](size_t link) {
        return weights.part(flat, chains[index].conv->links()[link].weight);
      };
      const Matrices incoming = forward.result.holding(gradients[index]);
      gradients[index] = step == 0 ? of_link(0) : planned_kernel(forward.right.tensor.shape());
      products.push_back({.left = incoming,
                          .right = forward.right.transposed(),
                          .result = forward.left.holding(of_link(step + 1)),
                          .accumulates = accumulates});
      products.push_back({.left = forward.left.transposed(),
                          .right = incoming,
                          .result = forward.right.holding(gradients[index]),
                          .accumulates = accumulates && step == 0});
    }
    multiply(tape, "project onto factors", products);
  }
}

/// A zeroed gradient for each kernel, all in one buffer so that one launch clears them.
std::vector<Tensor> cleared_gradients(Tape& tape, std::vector<Chain>& chains) {
  constexpr int64_t kRow = 64;
  std::vector<int64_t> starts{0};
  for (Chain& chain : chains) {
    starts.push_back(starts.back() + round_up(chain.kernel().shape().elements(), kRow));
  }
  const Tensor all = planned_kernel({.w = static_cast<int>(starts.back() / kRow), .c = kRow});
  tape.launch("clear kernel gradients", [=](Binder& bind) { return Clear{bind.write(all)}; });

  std::vector<Tensor> gradients;
  gradients.reserve(chains.size());
  for (Chain& chain : chains) {
    gradients.push_back(all.window(starts[gradients.size()], chain.kernel().shape()));
  }
  return gradients;
}

}  // namespace

std::vector<const Conv*> factorised_convolutions(Module& module) {
  std::vector<const Conv*> found;
  std::ranges::copy_if(module.all<Conv>(), std::back_inserter(found), &Conv::is_factorised);
  return found;
}

std::vector<Trainable> rebuild_kernels(Tape& tape, const Weights& weights,
                                       const std::vector<const Conv*>& convolutions,
                                       const Tensor& gradients) {
  if (convolutions.empty()) return {};
  std::vector<Chain> chains = chains_of(convolutions, weights);
  std::vector<Trainable> kernels;
  for (Chain& chain : chains) {
    const Shape shape = chain.kernel().shape();
    const DType dtype = weights.precision();
    kernels.push_back({gradients ? Tensor::planned(shape, dtype, Layout::kDense)
                                 : Tensor::allocate(tape.device(), shape, dtype)});
    (dtype == DType::kFloat32 ? chain.kernel() : chain.steps.back().rounded_result) =
        kernels.back().value;
  }
  multiply(tape, chains);
  if (!gradients) return kernels;

  const std::vector<Tensor> of_kernels = cleared_gradients(tape, chains);
  for (size_t index = 0; index < kernels.size(); ++index) {
    kernels[index].gradient = of_kernels[index];
  }
  tape.on_backward(
      [=, &tape, &weights] { project(tape, weights, chains, of_kernels, gradients, true); });
  return kernels;
}

Tensor frobenius_decay_direction(Tape& tape, const Weights& weights) {
  std::vector<Chain> chains = chains_of(factorised_convolutions(weights.module()), weights);
  if (chains.empty()) return {};
  multiply(tape, chains);
  std::vector<Tensor> kernels;
  std::ranges::transform(chains, std::back_inserter(kernels), &Chain::kernel);
  Tensor direction = weights.make_flat();
  project(tape, weights, chains, kernels, direction, false);
  return direction;
}

}  // namespace rankfold
