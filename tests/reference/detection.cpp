#include "reference/detection.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

namespace rankfold::reference {
namespace {

constexpr int kBins = 16;
constexpr double kBoxGain = 7.5;
constexpr double kClassGain = 0.5;
constexpr double kDistributionGain = 1.5;

using Corners = std::array<double, 4>;

/// An anchor of one picture. Its place, distances and box are in cells.
struct Site {
  int level = 0;
  int row = 0;
  int column = 0;
  double stride = 0;
  const double* class_logits = nullptr;
  std::array<std::array<double, kBins>, 4> probabilities{};
  Corners distances{};

  double x() const { return column + 0.5; }
  double y() const { return row + 0.5; }
  Corners box() const {
    return {x() - distances[0], y() - distances[1], x() + distances[2], y() + distances[3]};
  }
  Corners pixels() const {
    Corners corners = box();
    for (double& corner : corners) corner *= stride;
    return corners;
  }
  double score(int class_id) const { return 1 / (1 + std::exp(-class_logits[class_id])); }
};

void decode(Site& site, const double* logits) {
  for (int side = 0; side < 4; ++side) {
    const double* own = logits + side * kBins;
    double total = 0;
    for (int bin = 0; bin < kBins; ++bin) total += std::exp(own[bin]);
    for (int bin = 0; bin < kBins; ++bin) {
      site.probabilities[side][bin] = std::exp(own[bin]) / total;
      site.distances[side] += bin * site.probabilities[side][bin];
    }
  }
}

std::vector<Site> sites_of(const Head& head, int image) {
  std::vector<Site> sites;
  for (int level = 0; level < std::ssize(head); ++level) {
    const auto& [boxes, classes, stride] = head[level];
    for (int row = 0; row < boxes.shape.h; ++row) {
      for (int column = 0; column < boxes.shape.w; ++column) {
        Site site{level, row, column, static_cast<double>(stride),
                  &classes.values[classes.index(image, row, column, 0)]};
        decode(site, &boxes.values[boxes.index(image, row, column, 0)]);
        sites.push_back(site);
      }
    }
  }
  return sites;
}

Corners corners_of(const Box& box, double unit = 1) {
  return {box.x1 / unit, box.y1 / unit, box.x2 / unit, box.y2 / unit};
}

double intersection(const Corners& a, const Corners& b) {
  return std::max(0.0, std::min(a[2], b[2]) - std::max(a[0], b[0])) *
         std::max(0.0, std::min(a[3], b[3]) - std::max(a[1], b[1]));
}

struct Ciou {
  double value;
  double alpha;
};

Ciou ciou(const Corners& a, const Corners& b, std::optional<double> fixed_alpha = {}) {
  constexpr double kEpsilon = 1e-7;
  const double wa = a[2] - a[0];
  const double ha = a[3] - a[1] + kEpsilon;
  const double wb = b[2] - b[0];
  const double hb = b[3] - b[1] + kEpsilon;
  const double iou = intersection(a, b) / (wa * ha + wb * hb - intersection(a, b) + kEpsilon);
  const double distance = std::hypot(a[0] + a[2] - b[0] - b[2], a[1] + a[3] - b[1] - b[3]) / 2;
  const double diagonal = std::hypot(std::max(a[2], b[2]) - std::min(a[0], b[0]),
                                     std::max(a[3], b[3]) - std::min(a[1], b[1]));
  const double v = std::pow(2 / std::numbers::pi * (std::atan(wb / hb) - std::atan(wa / ha)), 2);
  const double alpha = fixed_alpha.value_or(v / (v - iou + 1 + kEpsilon));
  return {iou - distance * distance / (diagonal * diagonal + kEpsilon) - alpha * v, alpha};
}

bool is_candidate(const Site& site, const Corners& truth, double least_side) {
  if (truth[0] + truth[1] + truth[2] + truth[3] <= 0) return false;
  const auto is_within = [&](double point, double low, double high) {
    return std::max(high - low, least_side) / 2 - std::abs(point - (low + high) / 2) > 1e-9;
  };
  return is_within(site.x() * site.stride, truth[0], truth[2]) &&
         is_within(site.y() * site.stride, truth[1], truth[3]);
}

std::vector<Assigned> assign_picture(const std::vector<Site>& sites,
                                     const std::vector<Label>& truths, double least_side) {
  const int anchors = static_cast<int>(sites.size());
  const int count = static_cast<int>(truths.size());
  Array overlap({.h = count, .w = anchors});
  Array alignment(overlap.shape);
  Array claimed(overlap.shape);
  for (int g = 0; g < count; ++g) {
    const Corners truth = corners_of(truths[g].box);
    std::vector<int> order;
    for (int a = 0; a < anchors; ++a) {
      if (!is_candidate(sites[a], truth, least_side)) continue;
      overlap(0, g, a, 0) = std::max(0.0, ciou(truth, sites[a].pixels()).value);
      alignment(0, g, a, 0) =
          std::sqrt(sites[a].score(truths[g].class_id)) * std::pow(overlap(0, g, a, 0), 6);
      if (alignment(0, g, a, 0) > 0) order.push_back(a);
    }
    std::ranges::stable_sort(order, std::greater{}, [&](int a) { return alignment(0, g, a, 0); });
    order.resize(std::min<size_t>(order.size(), 10));
    for (const int a : order) claimed(0, g, a, 0) = 1;
  }

  std::vector<Assigned> result(anchors);
  std::vector<double> top_overlap(count);
  std::vector<double> top_alignment(count);
  for (int a = 0; a < anchors; ++a) {
    Assigned& own = result[a];
    int closest = 0;
    for (int g = 0; g < count; ++g) {
      if (overlap(0, g, a, 0) > overlap(0, closest, a, 0)) closest = g;
      if (claimed(0, g, a, 0) == 0) continue;
      own.truth = g;
      ++own.claims;
    }
    if (own.claims == 0) continue;
    if (own.claims > 1) own.truth = closest;
    own.was_claimed_by_owner = claimed(0, own.truth, a, 0) != 0;
    top_overlap[own.truth] = std::max(top_overlap[own.truth], overlap(0, own.truth, a, 0));
    top_alignment[own.truth] = std::max(top_alignment[own.truth], alignment(0, own.truth, a, 0));
  }
  for (int a = 0; a < anchors; ++a) {
    const int g = result[a].truth;
    if (g < 0) continue;
    result[a].weight = alignment(0, g, a, 0) * top_overlap[g] / (top_alignment[g] + 1e-9);
    result[a].alpha = ciou(sites[a].box(), corners_of(truths[g].box, sites[a].stride)).alpha;
  }
  return result;
}

double normaliser(const Assignment& assignment) {
  double total = 0;
  for (const auto& picture : assignment) {
    for (const Assigned& assigned : picture) total += assigned.weight;
  }
  return std::max(1.0, total);
}

/// The distribution that a side should have.
std::array<double, kBins> wanted_bins(const Site& site, const Corners& truth, int side) {
  const Corners distances{site.x() - truth[0], site.y() - truth[1], truth[2] - site.x(),
                          truth[3] - site.y()};
  const double y = std::clamp(distances[side], 0.0, 14.99);
  const int below = static_cast<int>(y);
  std::array<double, kBins> wanted{};
  wanted[below] = below + 1 - y;
  wanted[below + 1] = y - below;
  return wanted;
}

/// Calls `visit(image, site, assigned, truth)`, with a truth of no class where there is none.
template <class Visit>
void for_each_site(const Head& head, const Truths& truths, const Assignment& assignment,
                   Visit visit) {
  for (int image = 0; image < std::ssize(truths); ++image) {
    const std::vector<Site> sites = sites_of(head, image);
    for (size_t a = 0; a < sites.size(); ++a) {
      const Assigned& assigned = assignment[image][a];
      visit(image, sites[a], assigned,
            assigned.truth < 0 ? Label{.class_id = -1} : truths[image][assigned.truth]);
    }
  }
}

/// The derivative of CIoU by one distance, from central differences.
double ciou_slope(Site site, int side, const Corners& truth, double alpha) {
  constexpr double kStep = 1e-7;
  site.distances[side] += kStep;
  const double above = ciou(site.box(), truth, alpha).value;
  site.distances[side] -= 2 * kStep;
  return (above - ciou(site.box(), truth, alpha).value) / (2 * kStep);
}

}  // namespace

Assignment assign(const Head& head, const Truths& truths) {
  Assignment assignment;
  for (int image = 0; image < std::ssize(truths); ++image) {
    assignment.push_back(assign_picture(sites_of(head, image), truths[image],
                                        head[std::min<size_t>(1, head.size() - 1)].stride));
  }
  return assignment;
}

std::array<double, 3> detection_loss(const Head& head, const Truths& truths,
                                     const Assignment& assignment) {
  double box = 0;
  double classes = 0;
  double distribution = 0;
  const auto add = [&](int /*image*/, const Site& site, const Assigned& own, const Label& label) {
    for (int c = 0; c < head[0].classes.shape.c; ++c) {
      const double z = site.class_logits[c];
      classes += std::log1p(std::exp(z)) - (c == label.class_id ? own.weight * z : 0);
    }
    if (own.truth < 0) return;
    const Corners truth = corners_of(label.box, site.stride);
    box += own.weight * (1 - ciou(site.box(), truth, own.alpha).value);
    for (int side = 0; side < 4; ++side) {
      const auto wanted = wanted_bins(site, truth, side);
      for (int bin = 0; bin < kBins; ++bin) {
        distribution -= own.weight / 4 * wanted[bin] * std::log(site.probabilities[side][bin]);
      }
    }
  };
  for_each_site(head, truths, assignment, add);
  const double total = normaliser(assignment);
  return {kBoxGain * box / total, kClassGain * classes / total,
          kDistributionGain * distribution / total};
}

Head detection_loss_gradient(const Head& head, const Truths& truths, const Assignment& assignment) {
  Head gradient;
  for (const Level& level : head) {
    gradient.push_back({Array(level.boxes.shape), Array(level.classes.shape), level.stride});
  }
  const double scale = static_cast<double>(truths.size()) / normaliser(assignment);
  const auto fill = [&](int image, const Site& site, const Assigned& own, const Label& label) {
    Level& level = gradient[site.level];
    for (int c = 0; c < level.classes.shape.c; ++c) {
      level.classes(image, site.row, site.column, c) =
          scale * kClassGain * (site.score(c) - (c == label.class_id ? own.weight : 0));
    }
    if (own.truth < 0) return;
    const Corners truth = corners_of(label.box, site.stride);
    for (int side = 0; side < 4; ++side) {
      const auto wanted = wanted_bins(site, truth, side);
      const double slope = ciou_slope(site, side, truth, own.alpha);
      for (int bin = 0; bin < kBins; ++bin) {
        const double p = site.probabilities[side][bin];
        level.boxes(image, site.row, site.column, side * kBins + bin) =
            scale * own.weight *
            (kDistributionGain / 4 * (p - wanted[bin]) -
             kBoxGain * slope * p * (bin - site.distances[side]));
      }
    }
  };
  for_each_site(head, truths, assignment, fill);
  return gradient;
}

std::vector<Detection> detect(const Head& head, int image, const NmsOptions& options, int most) {
  struct Candidate {
    Corners box;
    int class_id;
    double score;
  };
  const int classes = head[0].classes.shape.c;
  std::vector<Candidate> candidates;
  for (const Site& site : sites_of(head, image)) {
    const double* best = std::max_element(site.class_logits, site.class_logits + classes);
    for (int c = 0; c < classes; ++c) {
      if (!options.every_class && site.class_logits + c != best) continue;
      if (site.score(c) > options.confidence)
        candidates.push_back({site.pixels(), c, site.score(c)});
    }
  }
  std::ranges::stable_sort(candidates, std::greater{}, &Candidate::score);
  candidates.resize(std::min<size_t>(candidates.size(), options.max_candidates));

  std::vector<Candidate> kept;
  std::vector<Detection> detections;
  for (const Candidate& next : candidates) {
    const auto suppresses = [&](const Candidate& earlier) {
      const double shared = intersection(earlier.box, next.box);
      const double both = intersection(earlier.box, earlier.box) + intersection(next.box, next.box);
      return earlier.class_id == next.class_id && shared / (both - shared) > options.iou;
    };
    if (std::ssize(kept) == most) break;
    if (std::ranges::any_of(kept, suppresses)) continue;
    kept.push_back(next);
    const auto [x1, y1, x2, y2] = next.box;
    detections.push_back(
        {{float(x1), float(y1), float(x2), float(y2)}, next.class_id, float(next.score)});
  }
  return detections;
}

}  // namespace rankfold::reference
