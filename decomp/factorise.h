// Rewrites a module's convolutions as chains of smaller ones.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "layers/module.h"

namespace rankfold {

struct Factorisation {
  /// One of `scheme_names()`.
  std::string scheme;
  /// Exactly one of these: the same rank for every layer, or a share of each layer's channels.
  std::optional<int> rank;
  std::optional<double> rank_ratio;
  /// Trained kernels are fitted as closely as the ranks allow. Freshly drawn ones are truncated
  /// without iterating, and scaled back to their norm.
  bool from_trained = true;
};

struct FactorisedLayer {
  std::string name;
  /// From the input's side to the output's.
  std::vector<int> ranks;
  /// |kernel - the chain's kernel| / |kernel|.
  double relative_error = 0;
  /// How far the terms cancel each other: 1 for orthogonal ones. Above 10, training is fragile.
  double kappa = 1;
  int64_t parameters_before = 0;
  int64_t parameters_after = 0;
};

std::vector<std::string> scheme_names();

/// Replaces each dense kernel, in its host values, that the scheme makes both smaller and cheaper,
/// and reports those layers. The first convolution and 1x1 convolutions stay dense. With 0 threads,
/// uses as many as the process may; the result does not depend on them.
///
/// Throws `InputError`, and changes nothing, for an unknown scheme, for ranks that are impossible
/// or shrink no layer, and for weights that are not finite.
std::vector<FactorisedLayer> factorise(Module& module, const Factorisation& request,
                                       int threads = 0);

/// For a fresh model that has taken over what fits of `source`: each convolution that is dense in
/// it but factorised there gets the same scheme, at the highest rank that keeps no greater share of
/// its parameters.
void factorise_like(Module& module, Module& source);

}  // namespace rankfold
