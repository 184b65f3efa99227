#include "train/landscape_contours.h"

#include <array>
#include <cmath>
#include <map>
#include <utility>

namespace rankfold::landscape {
namespace {

/// About three pixels each in the largest plot.
constexpr int kCells = 200;
/// A rim of nodes that count as too high surrounds the cells, so that every outline closes.
constexpr int kNodesPerRow = kCells + 3;

/// Two neighbouring nodes: one below the level, then one that is not.
using Crossing = std::pair<int, int>;

class Grid {
 public:
  Grid(const Surface& surface, double level) : surface_(&surface) {
    for (int node = 0; node < kNodesPerRow * kNodesPerRow; ++node) {
      const bool on_rim = is_outermost(node % kNodesPerRow) || is_outermost(node / kNodesPerRow);
      excess_.push_back(on_rim ? 1 : surface.height(place_of(node)) - level);
    }
  }

  bool is_below(int node) const { return excess_[node] < 0; }

  Point place_of(Crossing crossing) const {
    const auto [below, above] = crossing;
    const double share = excess_[below] / (excess_[below] - excess_[above]);
    const Point from = place_of(below);
    const Point to = place_of(above);
    return {std::lerp(from.x, to.x, share), std::lerp(from.y, to.y, share)};
  }

 private:
  static bool is_outermost(int index) { return index == 0 || index == kNodesPerRow - 1; }

  Point place_of(int node) const {
    const int column = node % kNodesPerRow;
    const int row = node / kNodesPerRow;
    return {std::lerp(surface_->lowest.x, surface_->highest.x, (column - 1.0) / kCells),
            std::lerp(surface_->lowest.y, surface_->highest.y, (row - 1.0) / kCells)};
  }

  const Surface* surface_;
  std::vector<double> excess_;
};

/// Going round a cell, links the edge that enters each stretch of low corners to the one that
/// leaves it. The cell beyond passes that edge the other way round, and so continues the line.
void link_cell(const Grid& grid, int first_node, std::map<Crossing, Crossing>& links) {
  const std::array corners{first_node, first_node + 1, first_node + kNodesPerRow + 1,
                           first_node + kNodesPerRow};
  const auto corner = [&](int turn) { return corners[turn % corners.size()]; };
  for (int turn = 0; turn < std::ssize(corners); ++turn) {
    if (grid.is_below(corner(turn)) || !grid.is_below(corner(turn + 1))) continue;
    int last = turn + 1;
    while (grid.is_below(corner(last + 1))) ++last;
    links[{corner(turn + 1), corner(turn)}] = {corner(last), corner(last + 1)};
  }
}

}  // namespace

std::vector<std::vector<Point>> outlines_below(const Surface& surface, double level) {
  const Grid grid(surface, level);
  std::map<Crossing, Crossing> links;
  for (int row = 0; row + 1 < kNodesPerRow; ++row) {
    for (int column = 0; column + 1 < kNodesPerRow; ++column) {
      link_cell(grid, row * kNodesPerRow + column, links);
    }
  }
  std::vector<std::vector<Point>> outlines;
  while (!links.empty()) {
    std::vector<Point>& outline = outlines.emplace_back();
    for (auto link = links.extract(links.begin()); link; link = links.extract(link.mapped())) {
      outline.push_back(grid.place_of(link.key()));
    }
  }
  return outlines;
}

}  // namespace rankfold::landscape
