#include "io/scenes/painter.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rankfold::scenes {
namespace {

// Its sides stay within a pixel of a true circle up to a radius of 200 pixels.
constexpr int kCircleCorners = 32;
// The finest noise still does not repeat within a scene.
constexpr unsigned kNoisePeriod = 128;

std::vector<float> random_lattice() {
  Random random(0);
  std::vector<float> values(kNoisePeriod * kNoisePeriod);
  for (float& value : values) value = random.uniform(-1, 1);
  return values;
}

float blend(float from, float to, float share) { return from + (to - from) * share; }

}  // namespace

Polygon Frame::to_scene(Polygon local) const {
  for (Point& point : local) point = to_scene(point);
  return local;
}

Polygon rectangle(const Box& box) {
  return {{box.x1, box.y1}, {box.x2, box.y1}, {box.x2, box.y2}, {box.x1, box.y2}};
}

Polygon circle(Point centre, float radius) {
  Polygon polygon(kCircleCorners);
  for (int corner = 0; corner < kCircleCorners; ++corner) {
    polygon[corner] =
        centre + std::polar(radius, 2 * std::numbers::pi_v<float> * corner / kCircleCorners);
  }
  return polygon;
}

Polygon mirrored(Polygon half) {
  for (auto index = std::ssize(half) - 1; index >= 0; --index) {
    if (half[index].imag() != 0) half.push_back(std::conj(half[index]));
  }
  return half;
}

Box bounds_of(const Polygon& polygon) {
  Box box{INFINITY, INFINITY, -INFINITY, -INFINITY};
  for (const Point point : polygon) {
    box = {std::min(box.x1, point.real()), std::min(box.y1, point.imag()),
           std::max(box.x2, point.real()), std::max(box.y2, point.imag())};
  }
  return box;
}

float signed_distance(const Polygon& polygon, Point point) {
  float least_square = INFINITY;
  bool is_inside = false;
  Point from = polygon.back();
  for (const Point to : polygon) {
    const Point edge = to - from;
    const Point offset = point - from;
    // The real part runs along the edge, and the imaginary one across it.
    const Point relative = offset * std::conj(edge);
    const float along = std::clamp(relative.real() / std::norm(edge), 0.0F, 1.0F);
    least_square = std::min(least_square, std::norm(offset - along * edge));
    const bool spans_row = (from.imag() > point.imag()) != (to.imag() > point.imag());
    is_inside ^= spans_row && (relative.imag() > 0) == (edge.imag() > 0);
    from = to;
  }
  return is_inside ? -std::sqrt(least_square) : std::sqrt(least_square);
}

Colour mix(const Colour& from, const Colour& to, float share) {
  share = std::clamp(share, 0.0F, 1.0F);
  return {blend(from.red, to.red, share), blend(from.green, to.green, share),
          blend(from.blue, to.blue, share)};
}

float noise(Point point) {
  static const std::vector<float> lattice = random_lattice();
  const float x = std::floor(point.real());
  const float y = std::floor(point.imag());
  const auto at = [&](int right, int down) {
    const unsigned column = static_cast<int>(x) + right;
    const unsigned row = static_cast<int>(y) + down;
    return lattice[row % kNoisePeriod * kNoisePeriod + column % kNoisePeriod];
  };
  const auto ease = [](float share) { return share * share * (3 - 2 * share); };
  const float across = ease(point.real() - x);
  return blend(blend(at(0, 0), at(1, 0), across), blend(at(0, 1), at(1, 1), across),
               ease(point.imag() - y));
}

Painter::Painter(int pixels_a_side) : side_(pixels_a_side), pixels_(side_ * side_) {}

void Painter::fill(const Box& bounds, const std::function<float(Point)>& distance,
                   const Shader& shader, Brush brush) {
  const float pixel = kSide / side_;
  const float edge = std::max(brush.softness, pixel);
  const auto index_at = [&](float units) {
    return std::clamp(static_cast<int>(units / pixel), 0, side_ - 1);
  };
  for (int y = index_at(bounds.y1 - edge); y <= index_at(bounds.y2 + edge); ++y) {
    const int end = index_at(bounds.x2 + edge) + 1;
    for (int x = index_at(bounds.x1 - edge); x < end;) {
      const auto centre = [&] { return Point(x + 0.5F, y + 0.5F) * pixel; };
      const float away = distance(centre());
      const float coverage = std::min(1.0F, 0.5F - away / edge);
      // Far from the outline, one distance decides a whole run of pixels.
      const int run_end = std::min(end, x + 1 + index_at(std::abs(away) - edge / 2));
      for (; coverage > 0 && x < run_end; ++x) {
        Colour& colour = pixels_[y * side_ + x];
        colour = mix(colour, shader(centre()), coverage * brush.opacity);
      }
      x = run_end;
    }
  }
}

void Painter::fill(const Polygon& polygon, const Shader& shader, Brush brush) {
  const auto distance = [&](Point point) { return signed_distance(polygon, point); };
  fill(bounds_of(polygon), distance, shader, brush);
}

void Painter::fill(const Polygon& polygon, const Colour& colour, Brush brush) {
  const Shader plain = [&](Point /*point*/) { return colour; };
  fill(polygon, plain, brush);
}

Image Painter::photograph(Random random) const {
  const float exposure = random.uniform(0.9F, 1.1F);
  const float warmth = random.uniform(-0.04F, 0.04F);
  Image image = Image::filled({side_, side_});
  uint8_t* to = image.rgb.data();
  for (const Colour& colour : pixels_) {
    const float grain = random.uniform(-3, 3);
    for (const float level :
         {colour.red * (1 + warmth), colour.green, colour.blue * (1 - warmth)}) {
      *to++ = static_cast<uint8_t>(std::clamp(level * exposure + grain, 0.0F, 255.0F));
    }
  }
  return image;
}

}  // namespace rankfold::scenes
