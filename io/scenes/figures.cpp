#include "io/scenes/figures.h"

#include <span>

namespace rankfold::scenes {
namespace {

constexpr Colour kGlass{30, 42, 56};
constexpr Colour kWhite{238, 238, 234};
constexpr Colour kShadow{8, 14, 28};
constexpr Colour kPaints[] = {{206, 44, 40},  {44, 104, 204}, {240, 196, 48},
                              {236, 124, 36}, {40, 164, 150}, {232, 232, 230}};
constexpr Colour kRoofs[] = {{172, 88, 62}, {146, 78, 60}, {104, 100, 104}, {156, 124, 96}};

Colour any_of(std::span<const Colour> colours, Random& random) {
  const Colour& colour = colours[random.below(static_cast<int>(colours.size()))];
  return colour * random.uniform(0.9F, 1.05F);
}

/// Stretches an outline across its axis.
Polygon widened(Polygon outline, float factor) {
  for (Point& point : outline) point.imag(point.imag() * factor);
  return outline;
}

}  // namespace

Box Figure::bounds(const Frame& frame) const {
  Polygon corners;
  for (const Part& part : parts)
    corners.insert(corners.end(), part.outline.begin(), part.outline.end());
  return bounds_of(frame.to_scene(corners));
}

void Figure::paint_ground(Painter& painter, const Frame& frame, Point sun) const {
  if (trace) {
    painter.fill(frame.to_scene(trace->outline), trace->colour, {.opacity = 0.4F, .softness = 3});
  }
  // One pass for all parts, or the shadow would be darker where they overlap.
  const Frame fallen{frame.origin + sun * height * std::abs(frame.axis), frame.axis};
  std::vector<Polygon> outlines;
  outlines.reserve(parts.size());
  for (const Part& part : parts) outlines.push_back(fallen.to_scene(part.outline));
  painter.fill(
      bounds(fallen),
      [&](Point point) {
        float least = INFINITY;
        for (const Polygon& outline : outlines)
          least = std::min(least, signed_distance(outline, point));
        return least;
      },
      [](Point /*point*/) { return kShadow; }, {.opacity = 0.45F, .softness = 1.2F});
}

void Figure::paint_body(Painter& painter, const Frame& frame, Point sun) const {
  const Point away_from_sun = std::conj(sun) / std::abs(frame.axis);
  for (const Part& part : parts) {
    painter.fill(frame.to_scene(part.outline), [&](Point point) {
      return part.colour * (1 - part.roundness * ((point - frame.origin) * away_from_sun).real());
    });
  }
}

Figure make_car(Random& random) {
  const Colour paint = any_of(kPaints, random);
  const float width = random.uniform(0.44F, 0.5F);
  const float tail = random.uniform(-0.44F, -0.32F);  // from an estate car to a saloon
  const auto part = [&](Polygon half, Colour colour, float roundness) {
    return Figure::Part{widened(mirrored(std::move(half)), width), colour, roundness};
  };
  return {.parts = {part({{0.5, 0.25}, {0.46, 0.43}, {0.36, 0.5}, {-0.42, 0.5}, {-0.5, 0.36}},
                         paint, 0.3F),
                    part({{0.26, 0}, {0.22, 0.41}, {tail + 0.02F, 0.39}, {tail, 0}}, kGlass, 0),
                    part({{0.09, 0.33}, {tail + 0.11F, 0.33}}, paint * 1.06F, 0.3F)},
          .height = 0.08F};
}

Figure make_boat(Random& random) {
  const float beam = random.uniform(0.32F, 0.4F);
  const Polygon hull = widened(
      mirrored({{0.5, 0}, {0.4, 0.2}, {0.26, 0.38}, {0.06, 0.5}, {-0.25, 0.5}, {-0.5, 0.42}}),
      beam);
  const float cabin = random.uniform(0.02F, 0.14F);
  const Colour hull_paint = random.chance(0.6F) ? kWhite : any_of(kPaints, random);
  const Colour deck = mix({190, 146, 98}, {214, 206, 188}, random.uniform());
  return {
      .parts = {{hull, hull_paint, 0.2F},
                {widened(Frame{-0.015F, 0.88F}.to_scene(hull), 0.84F), deck},
                {widened(mirrored({{cabin + 0.08F, 0.14}, {cabin, 0.29}, {-0.24, 0.29}}), beam),
                 kGlass},
                {widened(mirrored({{cabin, 0.23}, {-0.27, 0.27}}), beam), kWhite, 0.3F}},
      .height = 0.04F,
      .trace = {
          {widened(mirrored({{0.4, 0.2}, {-0.1, 0.66}, {-0.9, 0.8}, {-0.62, 0.4}, {-1, 0}}), beam),
           {200, 226, 232}}}};
}

Figure make_plane(Random& random) {
  const Colour skin = kWhite * random.uniform(0.92F, 1.04F);
  const Colour livery = any_of(kPaints, random);
  const float span = random.uniform(0.44F, 0.5F);
  const float tip = random.uniform(-0.16F, 0.02F);
  Figure plane{.height = 0.07F};
  for (const float y : {-0.19F, 0.19F}) {
    plane.parts.push_back({rectangle({0, y - 0.033F, 0.19F, y + 0.033F}), livery});
  }
  plane.parts.insert(
      plane.parts.end(),
      {{mirrored({{0.19, 0}, {tip, span}, {tip - 0.075F, span}, {-0.08, 0.14}, {-0.08, 0}}),
        skin * 0.92F, 0.2F},
       {mirrored({{-0.31, 0}, {-0.44, 0.19}, {-0.5, 0.19}, {-0.46, 0}}), livery},
       {mirrored({{0.5, 0}, {0.47, 0.033}, {0.38, 0.062}, {-0.24, 0.062}, {-0.48, 0.018}}), skin,
        0.1F},
       {mirrored({{0.445, 0}, {0.41, 0.04}, {0.385, 0.04}, {0.41, 0}}), kGlass},
       {mirrored({{-0.26, 0}, {-0.4, 0.014}, {-0.5, 0}}), livery * 0.75F}});
  return plane;
}

Figure make_silo(Random& random) {
  const Colour steel = mix({232, 230, 222}, {184, 194, 202}, random.uniform());
  const float roof_roundness = random.chance(0.5F) ? 0.5F : -0.3F;  // a dome, or a sunken lid
  return {.parts = {{circle(0, 0.5F), steel, 0.2F},
                    {circle(0, 0.45F), steel * 0.66F},
                    {circle(0, 0.42F), steel * 0.94F, roof_roundness},
                    {rectangle({0, -0.02F, 0.48F, 0.02F}), steel * 0.6F},
                    {circle(0, 0.07F), steel * 0.55F}},
          .height = 0.14F,
          .trace = {{rectangle({-0.62F, -0.62F, 0.62F, 0.62F}), {176, 168, 150}}}};
}

Figure make_house(Random& random) {
  const Colour tiles = any_of(kRoofs, random);
  const float half = random.uniform(0.28F, 0.38F);
  const float ridge = random.chance(0.5F) ? 0.5F : 0.5F - half;  // gabled or hipped
  const Polygon slope{{-0.5F, half}, {-ridge, 0}, {ridge, 0}, {0.5F, half}};
  return {.parts = {{rectangle({-0.5F, -half, 0.5F, half}), tiles * 0.9F, 0.3F},
                    {slope, tiles * 1.1F, 0.3F},
                    {widened(slope, -1), tiles * 0.78F, 0.3F}},
          .height = 0.13F};
}

Figure make_tree(Random& random) {
  const Colour leaves = mix({44, 84, 42}, {76, 108, 46}, random.uniform());
  Figure tree{.parts = {{circle(0, 0.36F), leaves * 0.8F}}, .height = 0.22F};
  for (int clump = 0; clump < 7; ++clump) {
    const Point centre = std::polar(random.uniform(0.12F, 0.3F), 0.9F * clump);
    const float radius = random.uniform(0.15F, 0.22F);
    tree.parts.push_back({circle(centre, radius), leaves * random.uniform(0.88F, 1.15F), 0.7F});
  }
  return tree;
}

}  // namespace rankfold::scenes
