#include "decomp/factorise.h"

#include <fmt/format.h>

#include <exception>

#include "core/error.h"
#include "decomp/scheme.h"

namespace rankfold {
namespace {

using decomp::Scheme;

const Scheme* const kSchemes[] = {&decomp::kCpAstrid, &decomp::kTucker2};

const Scheme& scheme_named(std::string_view name) {
  const auto* found = std::ranges::find(kSchemes, name, &Scheme::name);
  require_input(found != std::end(kSchemes), "unknown decomposition '{}'; choose from {}", name,
                fmt::join(scheme_names(), ", "));
  return **found;
}

void check_ranks(const Factorisation& request) {
  require_input(request.rank.has_value() != request.rank_ratio.has_value(),
                "{} needs either a rank or a rank ratio", request.scheme);
  const int rank = request.rank.value_or(1);
  const double ratio = request.rank_ratio.value_or(1);
  require_input(rank >= 1, "the rank is {}, but must be at least 1", rank);
  require_input(std::isfinite(ratio) && ratio > 0,
                "the rank ratio is {}, but must be a finite number above 0", ratio);
}

void check_module(Module& module) {
  for (const Conv* conv : module.all<Conv>()) {
    require_input(!conv->is_factorised(), "the model is already factorised, as {}", conv->scheme());
  }
  for (const Parameter* parameter : module.parameters()) {
    require_input(
        std::ranges::all_of(parameter->values, [](float value) { return std::isfinite(value); }),
        "cannot factorise: {} has values that are not finite", parameter->name);
  }
}

constexpr decomp::FitSettings kSpectralInitialisation{.most_iterations = 0, .restores_norm = true};

struct Cost {
  int64_t parameters = 0;
  /// For each pixel of the output.
  int64_t multiply_adds = 0;
};

Cost cost_of(const std::vector<Link>& links) {
  Cost cost;
  for (const Link& link : links) {
    // The links before a strided one run on more pixels.
    cost.multiply_adds *= link.geometry.stride.h * link.geometry.stride.w;
    cost.multiply_adds += link.weight.shape.elements();
    cost.parameters += link.weight.shape.elements();
  }
  return cost;
}

struct Rewrite {
  Conv* conv = nullptr;
  std::vector<Link> links;
  FactorisedLayer report;
  /// Exceptions cannot leave a parallel loop.
  std::exception_ptr failure;
};

std::vector<Rewrite> plan_rewrites(Module& module, const Scheme& scheme,
                                   const Factorisation& request) {
  std::vector<Rewrite> rewrites;
  for (Conv* conv : module.all<Conv>()) {
    const ConvSpec& spec = conv->spec();
    if (spec.stays_dense || spec.geometry.taps() == 1) continue;
    const decomp::Ranks ranks = scheme.ranks(spec, request);
    std::vector<Link> links = scheme.chain(spec, ranks);
    const Cost before = cost_of(conv->links());
    const Cost after = cost_of(links);
    if (after.parameters >= before.parameters || after.multiply_adds >= before.multiply_adds) {
      continue;
    }
    rewrites.push_back({conv,
                        std::move(links),
                        {.name = spec.name,
                         .ranks = ranks,
                         .parameters_before = before.parameters,
                         .parameters_after = after.parameters}});
  }
  return rewrites;
}

/// 0 if there is none.
int highest_useful_rank(Module& module, const Scheme& scheme) {
  // No kernel has a rank above its number of values, and a chain's cost grows with its rank.
  int limit = 1;
  for (const Conv* conv : module.all<Conv>()) {
    limit = std::max<int>(limit, cost_of(conv->links()).parameters);
  }
  int useful = 0;
  while (limit - useful > 1) {
    const int rank = useful + (limit - useful) / 2;
    (plan_rewrites(module, scheme, {.rank = rank}).empty() ? limit : useful) = rank;
  }
  return useful;
}

void fit(Rewrite& rewrite, const Scheme& scheme, const decomp::FitSettings& settings) {
  const Parameter& dense = rewrite.conv->links().front().weight;
  const Shape shape = dense.shape;
  decomp::KernelTensor kernel{shape.h * shape.w, {shape.n * shape.h * shape.w, shape.c}};
  std::ranges::copy(dense.values, kernel.matrix.values.begin());

  const decomp::Fit result = scheme.fit(kernel, rewrite.report.ranks, settings);
  for (size_t index = 0; index < rewrite.links.size(); ++index) {
    const std::vector<double>& values = result.weights[index].values;
    rewrite.links[index].weight.values.assign(values.begin(), values.end());
  }
  rewrite.report.relative_error = result.relative_error;
  rewrite.report.kappa = result.kappa;
}

void fit_all(std::vector<Rewrite>& rewrites, const Scheme& scheme,
             const decomp::FitSettings& settings, Cpu on) {
  // Largest first, so that no thread is left with a long fit at the end.
  std::vector<Rewrite*> queue;
  queue.reserve(rewrites.size());
  for (Rewrite& rewrite : rewrites) queue.push_back(&rewrite);
  std::ranges::sort(queue, std::greater(),
                    [](const Rewrite* rewrite) { return rewrite->report.parameters_before; });
#pragma omp parallel for schedule(dynamic) num_threads(on.threads)
  for (Rewrite* rewrite : queue) {
    try {
      fit(*rewrite, scheme, settings);
    } catch (...) {
      rewrite->failure = std::current_exception();
    }
  }
  for (const Rewrite& rewrite : rewrites) {
    if (rewrite.failure) std::rethrow_exception(rewrite.failure);
  }
}

}  // namespace

std::vector<std::string> scheme_names() {
  std::vector<std::string> names;
  for (const Scheme* scheme : kSchemes) names.emplace_back(scheme->name);
  return names;
}

std::vector<FactorisedLayer> factorise(Module& module, const Factorisation& request, int threads) {
  const Scheme& scheme = scheme_named(request.scheme);
  check_ranks(request);
  check_module(module);
  std::vector<Rewrite> rewrites = plan_rewrites(module, scheme, request);
  if (rewrites.empty()) {
    reject_input(
        "at these ranks {} makes no layer both smaller and cheaper; the highest rank that does is "
        "{}",
        scheme.name, highest_useful_rank(module, scheme));
  }

  fit_all(rewrites, scheme, request.from_trained ? decomp::FitSettings{} : kSpectralInitialisation,
          std::get<Cpu>(Device::cpu(threads).driver().backend()));

  std::vector<FactorisedLayer> reports;
  for (Rewrite& rewrite : rewrites) {
    rewrite.conv->set_links(request.scheme, std::move(rewrite.links));
    reports.push_back(std::move(rewrite.report));
  }
  return reports;
}

void factorise_like(Module& module, Module& source) {
  const auto share_of = [](const ConvSpec& spec, const std::vector<Link>& links) {
    return static_cast<double>(cost_of(links).parameters) / spec.inputs / spec.outputs /
           spec.geometry.taps();
  };
  const std::vector<Conv*> models = source.all<Conv>();
  for (Conv* conv : module.all<Conv>()) {
    const ConvSpec& spec = conv->spec();
    const auto model =
        std::ranges::find(models, spec.name, [](const Conv* other) { return other->spec().name; });
    if (conv->is_factorised() || model == models.end() || !(*model)->is_factorised()) continue;
    const Scheme& scheme = scheme_named((*model)->scheme());
    const double share = std::min(1.0, share_of((*model)->spec(), (*model)->links()));
    Rewrite rewrite{conv};
    for (int rank = 1;; ++rank) {
      const decomp::Ranks ranks = scheme.ranks(spec, {.rank = rank});
      std::vector<Link> links = scheme.chain(spec, ranks);
      const bool is_past =
          ranks == rewrite.report.ranks || links.size() == 1 || share_of(spec, links) > share;
      if (rank > 1 && is_past) break;
      rewrite.links = std::move(links);
      rewrite.report.ranks = ranks;
    }
    fit(rewrite, scheme, kSpectralInitialisation);
    conv->set_links((*model)->scheme(), std::move(rewrite.links));
  }
}

}  // namespace rankfold
