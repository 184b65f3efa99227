// CP with whole spatial filters: W[t,k,c] = sum over r of size[r] A[t,r] B[c,r] S[k,r]. The chain
// is a 1x1 convolution by B, a depthwise one by S, and a 1x1 by A. Fitted by alternating least
// squares on |W - W'|^2 + penalty * sum(size^2), from a deterministic start.
#include <array>
#include <limits>

#include "decomp/scheme.h"

namespace rankfold::decomp {
namespace {

/// Keeps the normal equations positive definite when two terms coincide.
constexpr double kLeastPenalty = 1e-12;

enum Mode : uint8_t { kOutputs, kInputs, kTaps, kModes };

struct Terms {
  /// A, B and S, with a column of length 1 for each term.
  std::array<Matrix, kModes> factors;
  std::vector<double> sizes;
};

Ranks choose_ranks(const ConvSpec& spec, const Factorisation& request) {
  const int64_t taps = spec.geometry.taps();
  const int64_t limit =
      std::min({int64_t{spec.inputs} * spec.outputs, taps * spec.inputs, taps * spec.outputs});
  return {requested_rank(request, spec.inputs + spec.outputs, limit)};
}

std::vector<Link> chain(const ConvSpec& spec, const Ranks& ranks) {
  return {dense_link(spec.inputs, ranks[0]), depthwise_link(ranks[0], spec.geometry),
          dense_link(ranks[0], spec.outputs)};
}

/// The unfolding with a row for each tap.
Matrix by_tap(const KernelTensor& kernel) {
  Matrix unfolded(kernel.taps, kernel.outputs() * kernel.inputs());
  for (int output = 0; output < kernel.outputs(); ++output) {
    for (int tap = 0; tap < kernel.taps; ++tap) {
      std::copy_n(kernel.row(output, tap), kernel.inputs(),
                  unfolded.row(tap) + output * kernel.inputs());
    }
  }
  return unfolded;
}

/// Splits the kernel along an orthonormal basis of filters, and each part by its SVD. That gives
/// orthogonal terms, of which the largest are kept.
Terms spectral_terms(const KernelTensor& kernel, int rank) {
  const Matrix unfolded = by_tap(kernel);
  const Matrix filters = leading_vectors(unfolded.view(), kernel.taps);
  const Matrix parts = product(filters.transposed(), unfolded.view());

  struct Candidate {
    double size;
    int filter, triple;
  };
  std::vector<SingularTriples> triples;
  std::vector<Candidate> candidates;
  for (int filter = 0; filter < kernel.taps; ++filter) {
    triples.push_back(
        singular_triples({parts.row(filter), kernel.outputs(), kernel.inputs(), kernel.inputs()}));
    int triple = 0;
    for (const double size : triples.back().values) candidates.push_back({size, filter, triple++});
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::size);

  Terms terms{
      {Matrix(kernel.outputs(), rank), Matrix(kernel.inputs(), rank), Matrix(kernel.taps, rank)}};
  for (int term = 0; term < rank; ++term) {
    const auto take_column = [&](Mode mode, const Matrix& from, int column) {
      for (int row = 0; row < from.rows; ++row) {
        terms.factors[mode].row(row)[term] = from.row(row)[column];
      }
    };
    const Candidate& chosen = candidates[term];
    take_column(kOutputs, triples[chosen.filter].left, chosen.triple);
    take_column(kInputs, triples[chosen.filter].right, chosen.triple);
    take_column(kTaps, filters, chosen.filter);
    terms.sizes.push_back(chosen.size);
  }
  return terms;
}

void add_elementwise_product(const double* a, const double* b, double* sum, int count) {
#pragma omp simd
  for (int index = 0; index < count; ++index) sum[index] += a[index] * b[index];
}

// These two finish contracting a kernel whose inputs have already been contracted into terms.

Matrix contract_taps(const KernelTensor& partial, const Matrix& factor) {
  Matrix result(partial.outputs(), factor.columns);
  for (int output = 0; output < partial.outputs(); ++output) {
    for (int tap = 0; tap < partial.taps; ++tap) {
      add_elementwise_product(partial.row(output, tap), factor.row(tap), result.row(output),
                              factor.columns);
    }
  }
  return result;
}

Matrix contract_outputs(const KernelTensor& partial, const Matrix& factor) {
  Matrix result(partial.taps, factor.columns);
  for (int output = 0; output < partial.outputs(); ++output) {
    for (int tap = 0; tap < partial.taps; ++tap) {
      add_elementwise_product(partial.row(output, tap), factor.row(output), result.row(tap),
                              factor.columns);
    }
  }
  return result;
}

class AlternatingLeastSquares {
 public:
  AlternatingLeastSquares(const KernelTensor& kernel, int rank, double penalty)
      : kernel_(kernel),
        mirror_(kernel.mirrored()),
        penalty_(std::max(penalty, kLeastPenalty)),
        terms_(spectral_terms(kernel, rank)) {
    for (const Mode mode : {kOutputs, kInputs, kTaps}) update_gram(mode);
  }

  const Terms& terms() const { return terms_; }

  /// Solves for each factor in turn. Returns |W|^2 less the objective.
  double sweep() {
    solve(kOutputs, target_of_outputs());
    // The big contractions take most of the time, so this one serves two modes.
    const KernelTensor partial = mirror_.contract_inputs(terms_.factors[kOutputs]);
    solve(kInputs, contract_taps(partial, terms_.factors[kTaps]));
    return solve(kTaps, contract_outputs(partial, terms_.factors[kInputs]));
  }

  Agreement agreement() const {
    Matrix sized = terms_.factors[kOutputs];
    sized.scale_columns(terms_.sizes);
    return {.kernel = kernel_.squared_norm(),
            .shared = inner_product(sized, target_of_outputs()),
            .approximation =
                inner_product(sized, product(sized.view(), gram_without(kOutputs).view()))};
  }

 private:
  /// A mode's target is the kernel contracted with both other factors, term by term.
  Matrix target_of_outputs() const {
    return contract_taps(kernel_.contract_inputs(terms_.factors[kInputs]), terms_.factors[kTaps]);
  }

  void update_gram(Mode mode) {
    const Matrix row_major_transpose(terms_.factors[mode].transposed());
    grams_[mode] = product(row_major_transpose.view(), terms_.factors[mode].view());
  }

  Matrix gram_without(Mode mode) const {
    Matrix gram = grams_[(mode + 1) % kModes];
    std::ranges::transform(gram.values, grams_[(mode + 2) % kModes].values, gram.values.begin(),
                           std::multiplies());
    return gram;
  }

  double solve(Mode mode, const Matrix& target) {
    Matrix system = gram_without(mode);
    for (int term = 0; term < system.rows; ++term) system.row(term)[term] += penalty_;
    Matrix factor = solve_from_right(std::move(system), target);
    const double explained = inner_product(factor, target);
    terms_.sizes = normalise_columns(factor, terms_.factors[mode]);
    terms_.factors[mode] = std::move(factor);
    update_gram(mode);
    return explained;
  }

  const KernelTensor& kernel_;
  KernelTensor mirror_;
  double penalty_;
  Terms terms_;
  std::array<Matrix, kModes> grams_;
};

Fit fit(const KernelTensor& kernel, const Ranks& ranks, const FitSettings& settings) {
  AlternatingLeastSquares solver(kernel, ranks[0], settings.term_penalty);
  const double squared_norm = kernel.squared_norm();
  double residual = std::numeric_limits<double>::infinity();
  for (int sweep = 0; sweep < settings.most_iterations; ++sweep) {
    const double before = residual;
    residual = std::sqrt(std::max(0.0, squared_norm - solver.sweep()));
    if (before - residual <= settings.least_progress * std::sqrt(squared_norm)) break;
  }

  const Agreement agreement = solver.agreement();
  const double scale = agreement.scale(settings);
  auto [factors, sizes] = solver.terms();
  double squared_sizes = 0;
  for (double& size : sizes) {
    squared_sizes += size * size;
    size = std::cbrt(scale * size);  // an equal share for each factor
  }
  for (Matrix& factor : factors) factor.scale_columns(sizes);
  return {.weights = {Matrix(factors[kInputs].transposed()), Matrix(factors[kTaps].transposed()),
                      factors[kOutputs]},
          .relative_error = agreement.relative_error(scale),
          .kappa = agreement.approximation > 0 ? squared_sizes / agreement.approximation : 1};
}

}  // namespace

const Scheme kCpAstrid{"cp-astrid", choose_ranks, chain, fit};

}  // namespace rankfold::decomp
