#include "optim/orthogonal_momentum.h"

#include "kernels/newton_schulz.h"
#include "layers/matrix_products.h"

namespace rankfold {
namespace {

constexpr int kIterations = 5;
/// MuSGD's weight on the orthogonal direction, beside a full step of SGD.
constexpr float kDirectionScale = 0.2F;

}  // namespace

OrthogonalMomentum::OrthogonalMomentum(const Weights& weights)
    : weights_(&weights),
      momentum_(weights.make_flat()),
      iterates_{weights.make_flat(), weights.make_flat()} {
  std::vector<SquareMatrix> places;
  for (const Parameter* weight : weights.parameters()) {
    if (!weight->is_weight()) continue;
    const Shape shape = weight->shape;
    const Block block{weight, shape.n, shape.h * shape.w * shape.c, gram_elements_};
    blocks_.push_back(block);
    places.push_back({block.gram_start, block.side()});
    gram_elements_ += block.side() * block.side();
  }
  gram_places_ =
      Tensor::allocate_array<SquareMatrix>(weights.device(), static_cast<int>(places.size()));
  gram_places_.upload_array<SquareMatrix>(places);
}

Tensor OrthogonalMomentum::record(Tape& tape, const Tensor& plan, const Tensor& gradients) const {
  const Tensor updates = Tensor::planned_array<bool>(1);
  tape.launch("optimizer.look_ahead", [=, this](Binder& bind) {
    return LookAhead{.plan = bind.read<math::StepPlan>(plan),
                     .gradients = bind.read<float>(gradients),
                     .m = bind.write<float>(momentum_),
                     .x = bind.write<float>(iterates_[0]),
                     .size = weights_->end_of(Role::kFactor),
                     .updates = bind.write<bool>(updates)};
  });
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    record_iteration(tape, iteration, updates);
  }
  return iterates_[kIterations % 2];
}

void OrthogonalMomentum::record_iteration(Tape& tape, int iteration, const Tensor& updates) const {
  const auto planned_squares = [&] {
    return Tensor::planned({.c = gram_elements_}, DType::kFloat32, Layout::kDense);
  };
  const Tensor grams = planned_squares();
  const Tensor polynomials = planned_squares();
  const Tensor high_terms = planned_squares();

  std::vector<Product> gram_products, polynomial_products, iterate_products;
  for (const Block& block : blocks_) {
    const auto wide = [&](const Tensor& flat) {
      const Matrices matrix{weights_->part(flat, *block.weight), block.rows, block.columns};
      return block.rows > block.columns ? matrix.transposed() : matrix;
    };
    const auto square = [&](const Tensor& squares) {
      const int side = block.side();
      return Matrices{squares.window(block.gram_start, {.w = side, .c = side}), side, side};
    };
    const Matrices x = wide(iterates_[iteration % 2]);
    gram_products.push_back({x, x.transposed(), square(grams)});
    polynomial_products.push_back({.left = square(high_terms),
                                   .right = square(grams),
                                   .result = square(polynomials),
                                   .accumulates = true});
    iterate_products.push_back({square(polynomials), x, wide(iterates_[(iteration + 1) % 2])});
  }

  multiply(tape, "optimizer.gram", gram_products, updates);
  tape.launch("optimizer.polynomial_terms", [=, this](Binder& bind) {
    return NewtonSchulzTerms{.matrices = bind.read<SquareMatrix>(gram_places_),
                             .count = static_cast<int>(blocks_.size()),
                             .grams = bind.read<float>(grams),
                             .low = bind.write<float>(polynomials),
                             .high = bind.write<float>(high_terms),
                             .scale = iteration == kIterations - 1 ? kDirectionScale : 1,
                             .normalises = iteration == 0,
                             .condition = bind.read<bool>(updates)};
  });
  multiply(tape, "optimizer.polynomial", polynomial_products, updates);
  multiply(tape, "optimizer.orthogonalise", iterate_products, updates);
}

}  // namespace rankfold
