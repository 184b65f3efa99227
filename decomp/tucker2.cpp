// Tucker-2: W[t,k,c] = A[t,q] G[q,k,p] B[c,p], with orthonormal A and B. The chain is a 1x1
// convolution by B, a full one by the core G, and a 1x1 by A. Fitted by higher-order orthogonal
// iteration from the higher-order SVD.
#include "decomp/scheme.h"

namespace rankfold::decomp {
namespace {

/// Each round costs two eigendecompositions, and later ones gain next to nothing.
constexpr int kMostRounds = 50;

Ranks choose_ranks(const ConvSpec& spec, const Factorisation& request) {
  const int in = requested_rank(request, spec.inputs, spec.inputs);
  const int out = requested_rank(request, spec.outputs, spec.outputs);
  const int taps = spec.geometry.taps();
  return {std::min(in, taps * out), std::min(out, taps * in)};
}

/// A side whose rank is its channel count needs no link.
std::vector<Link> chain(const ConvSpec& spec, const Ranks& ranks) {
  std::vector<Link> links;
  if (ranks[0] < spec.inputs) links.push_back(dense_link(spec.inputs, ranks[0]));
  links.push_back(dense_link(ranks[0], ranks[1], spec.geometry));
  if (ranks[1] < spec.outputs) links.push_back(dense_link(ranks[1], spec.outputs));
  return links;
}

Matrix output_basis(const KernelTensor& tensor, int rank) {
  return rank < tensor.outputs() ? leading_vectors(tensor.by_output(), rank)
                                 : Matrix::identity(rank);
}

Fit fit(const KernelTensor& kernel, const Ranks& ranks, const FitSettings& settings) {
  const KernelTensor mirror = kernel.mirrored();
  Matrix a = output_basis(kernel, ranks[1]);
  Matrix b = output_basis(mirror, ranks[0]);
  KernelTensor core;
  Agreement agreement{.kernel = kernel.squared_norm()};
  const auto project = [&](const KernelTensor& mirror_times_a) {
    core = mirror_times_a.mirrored().contract_inputs(b);
    agreement.shared = agreement.approximation = core.squared_norm();
  };

  project(mirror.contract_inputs(a));
  for (int round = 0; round < std::min(kMostRounds, settings.most_iterations); ++round) {
    const double error_before = agreement.relative_error();
    a = output_basis(kernel.contract_inputs(b), ranks[1]);
    const KernelTensor mirror_times_a = mirror.contract_inputs(a);
    b = output_basis(mirror_times_a, ranks[0]);
    project(mirror_times_a);
    if (error_before - agreement.relative_error() < settings.least_progress) break;
  }

  const double scale = agreement.scale(settings);
  for (double& value : core.matrix.values) value *= scale;
  Fit result{.relative_error = agreement.relative_error(scale)};
  if (ranks[0] < kernel.inputs()) result.weights.emplace_back(b.transposed());
  result.weights.push_back(std::move(core.matrix));
  if (ranks[1] < kernel.outputs()) result.weights.push_back(std::move(a));
  return result;
}

}  // namespace

const Scheme kTucker2{"tucker2", choose_ranks, chain, fit};

}  // namespace rankfold::decomp
