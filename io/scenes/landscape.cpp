#include "io/scenes/landscape.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rankfold::scenes {
namespace {

constexpr Box kEverywhere{0, 0, kSide, kSide};
// From a frame's origin to beyond the furthest corner of the scene.
constexpr float kReach = 150;
constexpr float kRoadHalfWidth = 12.5F;
constexpr float kRunwayHalfWidth = 23;
constexpr float kBeachWidth = 4;
// The most by which the bends of the shore make its distance, measured across the road, too long.
constexpr float kShoreSlope = 1.4F;

constexpr Colour kCrops[] = {{96, 128, 62},   {78, 112, 58},  {122, 144, 74}, {110, 136, 66},
                             {186, 168, 104}, {164, 156, 92}, {134, 108, 80}, {88, 122, 70}};
constexpr Colour kHedge{50, 76, 44};
constexpr Colour kSand{206, 192, 150};
constexpr Colour kVerge{158, 152, 132};
constexpr Colour kRoadPaint{226, 226, 216};

Polygon strip_of(const Frame& frame, float y1, float y2) {
  return frame.to_scene(rectangle({-kReach, y1, kReach, y2}));
}

void paint_dashes(Painter& painter, const Frame& frame, float length, float half_width) {
  for (int dash = 0; 2 * dash * length < 2 * kReach; ++dash) {
    const float x = 2 * dash * length - kReach;
    painter.fill(frame.to_scene(rectangle({x, -half_width, x + length, half_width})), kRoadPaint,
                 {.opacity = 0.8F});
  }
}

}  // namespace

Landscape::Landscape(Random random) : random_(random) {
  noise_offset_ = {random.uniform(0, 5000), random.uniform(0, 5000)};
  const Frame centred{{kSide / 2, kSide / 2},
                      std::polar(1.0F, random.uniform(0, 2 * std::numbers::pi_v<float>))};
  const Frame main{centred.to_scene(Point(0, random.uniform(-22, 18))), centred.axis};
  roads_.push_back({main, kRoadHalfWidth});
  if (random.chance(0.65F)) shore_ = random.uniform(26, 40);
  if (random.chance(0.55F)) {
    runway_ = {{main.to_scene(Point(0, -random.uniform(42, 50))), main.axis}, kRunwayHalfWidth};
  } else if (random.chance(0.6F)) {
    const float crossing = random.uniform(-50, 50);
    roads_.push_back(
        {{main.to_scene(crossing), main.axis * std::polar(1.0F, random.uniform(1.3F, 1.85F))},
         kRoadHalfWidth});
  }
}

float Landscape::distance_to_water(Point point) const {
  if (!shore_) return INFINITY;
  const Point local = roads_.front().frame.to_local(point);
  const Point along = noise_offset_ + local.real();
  return *shore_ - local.imag() + 7 * noise(along / 45.0F) + 1.5F * noise(along / 11.0F);
}

float Landscape::distance_to_paving(Point point) const {
  float least = runway_ ? runway_->distance(point) : INFINITY;
  for (const Strip& road : roads_) least = std::min(least, road.distance(point));
  return least;
}

float Landscape::mottling(Point point, float strength) const {
  point += noise_offset_;
  return 1 + strength * (noise(point / 19.0F) + 0.5F * noise(point / 2.3F));
}

void Landscape::paint(Painter& painter) const {
  paint_fields(painter);
  if (shore_) paint_water(painter);
  if (runway_) paint_runway(painter, *runway_);
  paint_roads(painter);
}

void Landscape::paint_fields(Painter& painter) const {
  Random random = random_.fork("fields");
  const Frame& frame = roads_.front().frame;
  painter.fill(strip_of(frame, -kReach, kReach), kHedge);
  for (Box row{.y2 = -kReach}; row.y2 < kReach;) {
    row = {.y1 = row.y2, .y2 = row.y2 + random.uniform(30, 65)};
    for (Box field{0, row.y1, -kReach, row.y2 - 1}; field.x2 < kReach;) {
      field.x1 = field.x2 + 1;
      field.x2 = field.x1 + random.uniform(30, 75);
      const Colour crop = kCrops[random.below(std::size(kCrops))];
      const Point furrow = (random.chance(0.5F) ? Point(1, 0) : Point(0, 1)) * frame.axis;
      const Point wave = std::conj(furrow) * random.uniform(1.4F, 2.2F);
      const float depth = random.uniform(0, 0.08F);
      painter.fill(frame.to_scene(rectangle(field)), [&](Point point) {
        return crop * (mottling(point, 0.07F) + depth * std::sin((point * wave).real()));
      });
    }
  }
}

void Landscape::paint_water(Painter& painter) const {
  const Colour deep = mix({24, 70, 112}, {28, 88, 104}, random_.fork("water").uniform());
  const Colour shallow{92, 158, 160};
  painter.fill(
      kEverywhere,
      [&](Point point) { return (distance_to_water(point) - kBeachWidth) / kShoreSlope; },
      [&](Point point) {
        const float depth = -distance_to_water(point);
        const Point swell = noise_offset_ + Point(point.real() / 4, point.imag() / 1.3F);
        const Colour water = mix(shallow, deep, std::sqrt(std::max(depth, 0.0F) / 22));
        return mix(kSand, water * (1 + 0.05F * noise(swell)), depth / 1.5F) *
               mottling(point, 0.03F);
      },
      {.softness = 1});
}

void Landscape::paint_runway(Painter& painter, const Strip& runway) const {
  const Colour concrete = Colour{126, 126, 124} * random_.fork("runway").uniform(0.8F, 1.1F);
  const float half = runway.half_width;
  painter.fill(strip_of(runway.frame, -half, half), [&](Point point) {
    const Point local = runway.frame.to_local(point);
    const float tyre_marks = std::max(0.0F, 1 - std::abs(local.imag()) / 9) *
                             (1 + noise(noise_offset_ + Point(local.real() / 40, local.imag())));
    return concrete * (mottling(point, 0.03F) - 0.12F * tyre_marks);
  });
  for (const float y : {2 - half, half - 2}) {
    painter.fill(strip_of(runway.frame, y - 0.4F, y + 0.4F), Colour{228, 196, 70});
  }
  paint_dashes(painter, runway.frame, 11, 0.6F);
}

void Landscape::paint_roads(Painter& painter) const {
  const Colour asphalt = Colour{78, 80, 84} * random_.fork("roads").uniform(0.85F, 1.2F);
  // Layer by layer, so that a crossing is open both ways.
  for (const auto& [frame, half] : roads_) {
    painter.fill(strip_of(frame, -half - 1.5F, half + 1.5F), kVerge);
  }
  for (const auto& [frame, half] : roads_) {
    painter.fill(strip_of(frame, -half, half),
                 [&](Point point) { return asphalt * mottling(point, 0.04F); });
  }
  for (const Strip& road : roads_) paint_dashes(painter, road.frame, 5, 0.35F);
}

}  // namespace rankfold::scenes
