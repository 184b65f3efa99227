#include "train/landscape_picture.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <span>

#include "train/landscape_tables.h"

namespace rankfold::landscape {
namespace {

// Lengths are in pixels.
constexpr double kMargin = 64;
constexpr double kPlotTop = 100;
constexpr double kPlotSize = 600;
constexpr double kLegendLeft = kMargin + kPlotSize + 36;
constexpr double kLegendNames = 88;
constexpr double kLegendColumn = 100;
constexpr double kLegendRow = 26;
constexpr double kPanelsTop = kPlotTop + kPlotSize + 90;
constexpr double kPanelSize = 204;
constexpr int kPanelsPerRow = 5;
constexpr Point kPanelPitch{kPanelSize + 16, kPanelSize + 40};

constexpr std::string_view kStyle = R"(<style>
text { font: 13px Helvetica, Arial, sans-serif; fill: #222 }
.title { font-size: 22px; font-weight: bold }
.note { fill: #666 }
.frame { fill: none; stroke: #888 }
.level { fill: #23466e; fill-opacity: 0.05; fill-rule: evenodd; stroke: #23466e; stroke-opacity: 0.22; stroke-width: 0.7 }
.path { fill: none; stroke-linejoin: round; stroke-linecap: round }
</style>)";

const char* colour_of(size_t trial) {
  constexpr std::array kColours{"#d62728", "#ff8c00", "#1f5fd6", "#17becf", "#2ca02c",
                                "#8c564b", "#e040c0", "#6a3d9a", "#9aa800", "#00796b",
                                "#800020", "#f77f9b", "#d9a400", "#222222", "#7f8fff"};
  return kColours[trial % kColours.size()];
}

/// A square on the page that shows the values between two corners.
struct Plot {
  Point lowest;
  Point highest;
  Point corner{kMargin, kPlotTop};
  double size = kPlotSize;

  /// From the plot's own corner. Renderers choke on the coordinates of a run that has diverged.
  Point pixel(Point value) const {
    const auto scaled = [&](double share) { return size * std::fmin(std::fmax(share, -50), 50); };
    return {scaled((value.x - lowest.x) / (highest.x - lowest.x)),
            scaled((highest.y - value.y) / (highest.y - lowest.y))};
  }

  /// Path data, without the points too close to the previous one to be seen.
  std::string line_through(std::span<const Point> values) const {
    std::string data;
    Point pen;
    for (const Point& value : values) {
      const Point next = pixel(value);
      if (!data.empty() && std::hypot(next.x - pen.x, next.y - pen.y) < 0.5) continue;
      data += fmt::format("{}{:.1f},{:.1f}", data.empty() ? 'M' : ' ', next.x, next.y);
      pen = next;
    }
    return data;
  }

  /// Puts `content` in its place, cut off at the edges.
  std::string framed(std::string_view content) const {
    return fmt::format(R"(<svg x="{0}" y="{1}" width="{2}" height="{2}">{3}</svg>)"
                       R"(<rect class="frame" x="{0}" y="{1}" width="{2}" height="{2}"/>)",
                       corner.x, corner.y, size, content);
  }
};

std::string text(Point at, std::string_view words, std::string_view attributes = "") {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", at.x, at.y, attributes,
                     words);
}

std::string stroke(std::string_view data, std::string_view colour, double width,
                   std::string_view attributes = "") {
  return fmt::format("<path class=\"path\" d=\"{}\" stroke=\"{}\" stroke-width=\"{}\" {}/>\n", data,
                     colour, width, attributes);
}

std::string dot(Point at, double radius, std::string_view fill, std::string_view rim = "white") {
  return fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{:.1f}" fill="{}" stroke="{}"/>)", at.x,
                     at.y, radius, fill, rim);
}

/// Marks the whole numbers on both axes, which on a logarithmic plot are powers of ten.
std::string axes(const Plot& plot, const char* across, const char* up, bool is_logarithmic) {
  constexpr std::string_view kCentred = R"(text-anchor="middle")";
  const auto label = [&](int tick) {
    return fmt::format("{:g}", is_logarithmic ? std::pow(10, tick) : tick);
  };
  const auto [left, top] = plot.corner;
  const double bottom = top + plot.size;
  std::string svg = text({left + plot.size / 2, bottom + 42}, across, kCentred) +
                    text({left - 42, top + plot.size / 2 - 12}, up, kCentred);
  for (int tick = std::ceil(plot.lowest.x); tick <= plot.highest.x; ++tick) {
    const double x = left + plot.pixel({1.0 * tick, 0}).x;
    svg += stroke(fmt::format("M{:.1f},{}V{}", x, is_logarithmic ? top : bottom, bottom + 5),
                  "#ccc", 1);
    svg += text({x, bottom + 20}, label(tick), kCentred);
  }
  for (int tick = std::ceil(plot.lowest.y); tick <= plot.highest.y; ++tick) {
    const double y = top + plot.pixel({0, 1.0 * tick}).y;
    svg += stroke(fmt::format("M{},{:.1f}h{}", left - 5, y, is_logarithmic ? plot.size + 5 : 5),
                  "#ccc", 1);
    svg += text({left - 9, y + 4}, label(tick), R"(text-anchor="end")");
  }
  return svg;
}

std::string legend(const Comparison& comparison, std::span<const std::string> notes) {
  const auto rows = summary_cells(comparison);
  std::string svg;
  double y = kPlotTop + 12;
  for (size_t row = 0; row < rows.size(); ++row, y += kLegendRow) {
    const std::string_view style = row == 0 ? R"(class="note")" : "";
    if (row > 0) svg += stroke(fmt::format("M{},{}h20", kLegendLeft, y - 4), colour_of(row - 1), 4);
    svg += text({kLegendLeft + 30, y}, rows[row][0], style);
    for (size_t column = 1; column < rows[row].size(); ++column) {
      svg += text({kLegendLeft + kLegendNames + column * kLegendColumn, y}, rows[row][column],
                  fmt::format(R"(text-anchor="end" {})", style));
    }
  }
  for (const std::string& note : notes) {
    svg += text({kLegendLeft, y += 20}, note, R"(class="note")");
  }
  return svg;
}

/// Defined once, at the size of the large plot, for all plots to use.
std::string define_contours(const Surface& surface) {
  const Plot plot{surface.lowest, surface.highest};
  std::string levels;
  for (const double level : surface.levels) {
    std::string data;
    for (const auto& outline : outlines_below(surface, level)) {
      data += plot.line_through(outline) + "Z";
    }
    levels += fmt::format("<path class=\"level\" d=\"{}\"/>\n", data);
  }
  return fmt::format("<defs><g id=\"contours\">{}</g></defs>\n", levels);
}

/// A disc in each unit square, with an area in proportion to the runs that end there.
std::string discs_of_ends(const Plot& plot, std::span<const Point> ends, const char* colour) {
  std::map<std::pair<double, double>, double> shares;
  for (const Point& end : ends) {
    if (!std::isfinite(end.x + end.y)) continue;
    shares[{std::round(end.x), std::round(end.y)}] += 1.0 / ends.size();
  }
  std::string svg;
  for (const auto& [centre, share] : shares) {
    svg += dot(plot.pixel({centre.first, centre.second}), 0.12 * plot.size * std::sqrt(share),
               colour, "none");
  }
  return svg;
}

/// A path that swings to and fro is drawn faintly, or it would hide everything else.
double opacity_of(const Plot& plot, std::span<const Point> path, double least) {
  constexpr double kPlotWidthsOfInk = 6;
  double length = 1;
  for (size_t step = 1; step < path.size(); ++step) {
    const Point from = plot.pixel(path[step - 1]);
    const Point to = plot.pixel(path[step]);
    length += std::hypot(to.x - from.x, to.y - from.y);
  }
  return std::clamp(kPlotWidthsOfInk * plot.size / length, least, 0.9);
}

/// The trials from `first` up to `end`, on the contours.
std::string contour_plot(const Plot& plot, const Surface& surface, std::span<const Trial> trials,
                         size_t first, size_t end) {
  const bool is_large = plot.size == kPlotSize;
  std::string lines = fmt::format(R"svg(<use xlink:href="#contours" transform="scale({})"/>)svg",
                                  plot.size / kPlotSize);
  std::string marks;
  for (size_t index = first; index < end; ++index) {
    const Trial& trial = trials[index];
    const char* colour = colour_of(index);
    const double opacity = opacity_of(plot, trial.path, end - first == 1 ? 0.4 : 0.15);
    lines += stroke(plot.line_through(trial.path), colour, is_large ? 1.6 : 1.2,
                    fmt::format(R"(stroke-opacity="{:.2f}")", opacity));
    if (end - first == 1) lines += discs_of_ends(plot, trial.ends, colour);
    if (!trial.diverged) marks += dot(plot.pixel(trial.path.back()), is_large ? 5 : 3.5, colour);
  }
  marks += dot(plot.pixel(trials[first].path.front()), is_large ? 5 : 3.5, "white", "black");
  const Point minimum = plot.pixel(surface.minimum);
  marks += stroke(fmt::format("M{:.1f},{:.1f}m-7,0h14m-7,-7v14", minimum.x, minimum.y), "black", 1);
  return plot.framed(lines + marks);
}

struct Drawing {
  std::string svg;
  std::vector<std::string> notes;
  double height = kPanelsTop - 24;
};

Drawing draw_paths(const Surface& surface, std::span<const Trial> trials, bool has_many_starts) {
  const Plot large{surface.lowest, surface.highest};
  Drawing drawing{
      .svg = define_contours(surface) + axes(large, "x", "y", false) +
             contour_plot(large, surface, trials, 0, trials.size()),
      .notes = {
          "A path runs from the ring to its dot. The cross is the global minimum.",
          fmt::format("Contours at f = {}; darker is lower.", fmt::join(surface.levels, ", "))}};
  if (has_many_starts) {
    drawing.notes.emplace_back("Paths are those of the first start.");
    drawing.notes.emplace_back("A disc's area shows how many of all starts end in its basin.");
  }
  for (size_t index = 0; trials.size() > 1 && index < trials.size(); ++index) {
    const size_t row = index / kPanelsPerRow;
    const Point corner{kMargin + index % kPanelsPerRow * kPanelPitch.x,
                       kPanelsTop + row * kPanelPitch.y};
    const Plot panel{surface.lowest, surface.highest, corner, kPanelSize};
    drawing.svg += text({corner.x, corner.y - 8}, trials[index].settings.name) +
                   contour_plot(panel, surface, trials, index, index + 1);
    drawing.height = corner.y + kPanelPitch.y;
  }
  return drawing;
}

Drawing draw_regret(std::span<const Trial> trials, int steps) {
  // From 1 upwards, as the first step's regret is about 6 whatever the optimizer.
  constexpr double kMostDecades = 8;
  Plot plot{.lowest = {0, 0}, .highest = {std::log10(std::max(steps, 10)), 1}};
  std::vector<std::vector<Point>> curves;
  for (const Trial& trial : trials) {
    std::vector<Point>& curve = curves.emplace_back();
    for (size_t step = 1; step < trial.values.size(); ++step) {
      curve.push_back({std::log10(step), std::log10(trial.values[step])});
      plot.highest.y =
          std::fmin(std::fmax(plot.highest.y, std::ceil(curve.back().y)), kMostDecades);
    }
  }
  const std::array<Point, 2> root{{{0, 0}, {plot.highest.x, plot.highest.x / 2}}};
  std::string lines = stroke(plot.line_through(root), "#666", 1, R"(stroke-dasharray="5 5")");
  for (size_t index = 0; index < curves.size(); ++index) {
    lines += stroke(plot.line_through(curves[index]), colour_of(index), 1.8);
  }
  return {.svg = axes(plot, "T (steps)", "R(T)", true) + plot.framed(lines),
          .notes = {"The dashed line is the square root of T."}};
}

}  // namespace

std::string draw_as_svg(const Comparison& comparison) {
  const Problem& problem = *comparison.problem;
  const Drawing drawing =
      problem.surface ? draw_paths(*problem.surface, comparison.trials, problem.has_many_starts)
                      : draw_regret(comparison.trials, comparison.steps);
  const size_t columns = std::max<size_t>(4, 1 + comparison.trials.front().figures.size());
  const double width = kLegendLeft + kLegendNames + columns * kLegendColumn + kMargin / 2;
  const std::string heading =
      text({kMargin, 44}, fmt::format("{}, {} steps", problem.title, comparison.steps),
           R"(class="title")") +
      text({kMargin, 70}, fmt::format("{} {}", problem.caption, fmt::join(comparison.options, " ")),
           R"(class="note")");
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" )"
      R"(width="{0}" height="{1}" viewBox="0 0 {0} {1}">{2})"
      R"(<rect width="{0}" height="{1}" fill="white"/>{3}{4}{5}</svg>)"
      "\n",
      width, drawing.height, kStyle, heading, drawing.svg, legend(comparison, drawing.notes));
}

}  // namespace rankfold::landscape
