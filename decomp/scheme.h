// What a decomposition scheme supplies: its ranks, the chain of links with those ranks, and a fit.
#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>

#include "decomp/factorise.h"
#include "decomp/kernel_tensor.h"
#include "layers/conv.h"

namespace rankfold::decomp {

using Ranks = std::vector<int>;

struct FitSettings {
  /// With 0, the fit is the spectral start. Each scheme has its own limit besides.
  int most_iterations = 500;
  /// Iteration also stops when a round lowers the relative error by less.
  double least_progress = 1e-6;
  /// Scales the result to the kernel's norm, much of which truncating a random kernel loses.
  bool restores_norm = false;
  /// CP's penalty on the squared sizes of its terms, which keeps them from cancelling each other.
  double term_penalty = 0.01;
};

struct Fit {
  /// The values of each link's weight, in the order in which it stores them.
  std::vector<Matrix> weights;
  double relative_error = 0;
  double kappa = 1;
};

struct Scheme {
  std::string_view name;
  /// As requested, but no higher than is of use.
  Ranks (*ranks)(const ConvSpec&, const Factorisation&);
  /// With shapes, but no values.
  std::vector<Link> (*chain)(const ConvSpec&, const Ranks&);
  Fit (*fit)(const KernelTensor&, const Ranks&, const FitSettings&);
};

extern const Scheme kCpAstrid;
extern const Scheme kTucker2;

/// The fixed rank, or the ratio of `channels` to the nearest multiple of 8; at most `limit`.
inline int requested_rank(const Factorisation& request, int channels, int64_t limit) {
  const double rank =
      request.rank ? *request.rank
                   : 8 * std::max(1.0, std::round(request.rank_ratio.value_or(1) * channels / 8));
  return static_cast<int>(std::min(rank, static_cast<double>(limit)));
}

inline Link dense_link(int inputs, int outputs, const ConvGeometry& geometry = {}) {
  return {.geometry = geometry,
          .weight = {.shape = {outputs, geometry.kernel.h, geometry.kernel.w, inputs}}};
}

inline Link depthwise_link(int channels, const ConvGeometry& geometry) {
  Link link = dense_link(1, channels, geometry);
  link.depthwise = true;
  return link;
}

/// How a kernel W and its approximation W' lie to each other: |W|^2, <W, W'> and |W'|^2.
struct Agreement {
  double kernel = 0;
  double shared = 0;
  double approximation = 0;

  /// What the approximation is to be multiplied by.
  double scale(const FitSettings& settings) const {
    return settings.restores_norm && approximation > 0 ? std::sqrt(kernel / approximation) : 1;
  }

  double relative_error(double scale = 1) const {
    const double squared = kernel - 2 * scale * shared + scale * scale * approximation;
    return squared > 0 ? std::sqrt(squared / kernel) : 0;
  }
};

}  // namespace rankfold::decomp
