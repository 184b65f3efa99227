#include "io/scenes/scene.h"

#include <algorithm>
#include <numbers>

#include "io/scenes/figures.h"
#include "io/scenes/landscape.h"

namespace rankfold::scenes {
namespace {

constexpr int kLeastObjects = 4;
constexpr int kMostObjects = 10;
constexpr int kMostHouses = 4;
constexpr int kMostTrees = 24;
// Sites that are tried for one figure, and figures for one scene's objects.
constexpr int kSiteAttempts = 24;
constexpr int kObjectAttempts = 200;
constexpr float kFullTurn = 2 * std::numbers::pi_v<float>;

/// Proposes a frame for a figure of this length, or nothing if the spot that it drew is unfit.
using FindSite = std::optional<Frame> (*)(const Landscape&, float length, Random&);

Point any_point(Random& random) { return {random.uniform(0, kSide), random.uniform(0, kSide)}; }

/// Heading along the strip, either way, `lane` to the right of its middle.
Frame along(const Strip& strip, float lane, float most_yaw, float length, Random& random) {
  const Frame way{strip.frame.origin, strip.frame.axis * (random.chance(0.5F) ? 1.0F : -1.0F)};
  return {way.to_scene(Point(random.uniform(-kSide / 2, kSide / 2), lane)),
          way.axis * std::polar(length, random.uniform(-most_yaw, most_yaw))};
}

std::optional<Frame> on_road(const Landscape& land, float length, Random& random) {
  const Strip& road = land.roads()[random.below(static_cast<int>(land.roads().size()))];
  return along(road, road.half_width / 2, 0.05F, length, random);
}

std::optional<Frame> on_runway(const Landscape& land, float length, Random& random) {
  const std::optional<Strip>& runway = land.runway();
  if (!runway) return std::nullopt;
  return along(*runway, random.uniform(-4, 4), 0.7F, length, random);
}

std::optional<Frame> on_water(const Landscape& land, float length, Random& random) {
  const Point point = any_point(random);
  if (-land.distance_to_water(point) < length / 2 || land.distance_to_paving(point) < length / 2) {
    return std::nullopt;
  }
  return Frame{point, std::polar(length, random.uniform(0, kFullTurn))};
}

/// Square to the road, as the fields are.
std::optional<Frame> on_field(const Landscape& land, float length, Random& random) {
  const Point point = any_point(random);
  if (std::min(land.distance_to_water(point) - 2, land.distance_to_paving(point)) < 0.6F * length) {
    return std::nullopt;
  }
  const Point turn = std::polar(length, kFullTurn / 4 * random.below(4));
  return Frame{point, land.roads().front().frame.axis * turn};
}

struct Kind {
  std::string_view name;
  Figure (*make)(Random&);
  FindSite find_site;
  float least_length;
  float most_length;
};

constexpr Kind kClasses[] = {{"car", make_car, on_road, 17, 23},
                             {"boat", make_boat, on_water, 24, 36},
                             {"plane", make_plane, on_runway, 29, 40},
                             {"silo", make_silo, on_field, 16, 28}};
constexpr Kind kHouse{"house", make_house, on_field, 16, 26};
constexpr Kind kTree{"tree", make_tree, on_field, 7, 13};

struct Placed {
  Figure figure;
  Frame frame;
  Box box;
};

bool overlap(const Box& a, const Box& b) {
  return a.x1 < b.x2 && b.x1 < a.x2 && a.y1 < b.y2 && b.y1 < a.y2;
}

bool is_in_view(const Box& box) {
  return std::min(box.x1, box.y1) >= 0 && std::max(box.x2, box.y2) <= kSide;
}

/// Adds a figure whose box touches no other, if a site turns up.
bool try_to_place(const Kind& kind, bool must_be_in_view, const Landscape& land, Random& random,
                  std::vector<Placed>& placed) {
  Figure figure = kind.make(random);
  const float length = random.uniform(kind.least_length, kind.most_length);
  for (int attempt = 0; attempt < kSiteAttempts; ++attempt) {
    const std::optional<Frame> frame = kind.find_site(land, length, random);
    if (!frame) continue;
    const Box box = figure.bounds(*frame);
    if (must_be_in_view && !is_in_view(box)) continue;
    if (std::ranges::any_of(placed, [&](const Placed& other) { return overlap(box, other.box); })) {
      continue;
    }
    placed.push_back({std::move(figure), *frame, box});
    return true;
  }
  return false;
}

}  // namespace

std::vector<std::string_view> class_names() {
  std::vector<std::string_view> names;
  for (const Kind& kind : kClasses) names.push_back(kind.name);
  return names;
}

Scene make_scene(int size, const Random& random) {
  const Landscape land(random.fork("landscape"));
  Random layout = random.fork("figures");
  Scene scene;
  std::vector<Placed> placed;
  const int objects = kLeastObjects + layout.below(kMostObjects - kLeastObjects + 1);
  for (int attempt = 0; attempt < kObjectAttempts && std::ssize(placed) < objects; ++attempt) {
    const int class_id = layout.below(std::size(kClasses));
    if (!try_to_place(kClasses[class_id], true, land, layout, placed)) continue;
    const Box& box = placed.back().box;
    scene.labels.push_back(
        {{box.x1 / kSide, box.y1 / kSide, box.x2 / kSide, box.y2 / kSide}, class_id});
  }
  for (const auto& [kind, most] : {std::pair{kHouse, kMostHouses}, std::pair{kTree, kMostTrees}}) {
    for (int left = layout.below(most + 1); left > 0; --left) {
      try_to_place(kind, false, land, layout, placed);
    }
  }

  Painter painter(size);
  land.paint(painter);
  const Point sun = std::polar(1.0F, layout.uniform(0, kFullTurn));
  for (const Placed& one : placed) one.figure.paint_ground(painter, one.frame, sun);
  for (const Placed& one : placed) one.figure.paint_body(painter, one.frame, sun);
  scene.image = painter.photograph(random.fork("camera"));
  return scene;
}

}  // namespace rankfold::scenes
