#include "io/draw.h"

#include <stb_easy_font.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "kernels/math/augment.h"

namespace rankfold {
namespace {

using Colour = std::array<uint8_t, Image::kChannels>;

/// Light enough for black text, and unlike grass, water and asphalt.
constexpr Colour kClassColours[] = {
    {255, 214, 10},  {64, 224, 255},  {255, 110, 199}, {130, 255, 90},  {255, 150, 50},
    {190, 160, 255}, {255, 105, 97},  {60, 240, 190},  {245, 245, 245}, {120, 175, 255},
    {220, 240, 120}, {255, 195, 170}, {240, 140, 255}};
constexpr Colour kTextColour{0, 0, 0};

// Lines and letters grow by one pixel for each this many of the picture's longer side.
constexpr int kPixelsPerScale = 640;
// In the font's units: its letters, with their descenders and a margin.
constexpr int kCaptionHeight = 11;
constexpr int kCaptionMargin = 1;

/// Whole pixels, without `x2` and `y2`.
struct Rectangle {
  int x1 = 0;
  int y1 = 0;
  int x2 = 0;
  int y2 = 0;

  bool overlaps(const Rectangle& other) const {
    return x1 < other.x2 && other.x1 < x2 && y1 < other.y2 && other.y1 < y2;
  }
};

void fill(Image& image, const Rectangle& area, const Colour& colour) {
  for (int y = std::max(area.y1, 0); y < std::min(area.y2, image.height); ++y) {
    for (int x = std::max(area.x1, 0); x < std::min(area.x2, image.width); ++x) {
      std::ranges::copy(colour, image.pixel(x, y));
    }
  }
}

const Colour& colour_of(const Detection& detection) {
  return kClassColours[detection.class_id % std::size(kClassColours)];
}

Rectangle pixels_of(const Box& box, const Image& image) {
  const Box inside =
      math::clip(box, {0, 0, static_cast<float>(image.width), static_cast<float>(image.height)});
  const auto whole = [](float value) { return static_cast<int>(std::lround(value)); };
  return {whole(inside.x1), whole(inside.y1), whole(inside.x2), whole(inside.y2)};
}

void outline(Image& image, const Rectangle& box, int thickness, const Colour& colour) {
  fill(image, {box.x1, box.y1, box.x2, box.y1 + thickness}, colour);
  fill(image, {box.x1, box.y2 - thickness, box.x2, box.y2}, colour);
  fill(image, {box.x1, box.y1, box.x1 + thickness, box.y2}, colour);
  fill(image, {box.x2 - thickness, box.y1, box.x2, box.y2}, colour);
}

/// The font has printable ASCII only; any other character becomes a question mark.
std::string printable(std::string_view text) {
  std::string letters;
  for (const unsigned char byte : text) {
    const bool continues_character = (byte & 0xC0U) == 0x80U;
    if (!continues_character) letters += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '?';
  }
  return letters;
}

void write_text(Image& image, std::string& text, int left, int top, int scale) {
  struct Vertex {
    float x, y, z;
    uint8_t colour[4];
  };
  using Stroke = std::array<Vertex, 4>;
  constexpr int kMostStrokesPerLetter = 16;
  std::vector<Stroke> strokes(text.size() * kMostStrokesPerLetter);
  strokes.resize(stb_easy_font_print(0, 0, text.data(), nullptr, strokes.data(),
                                     static_cast<int>(strokes.size() * sizeof(Stroke))));
  const auto scaled = [&](float units) { return scale * static_cast<int>(units); };
  for (const Stroke& stroke : strokes) {
    fill(image,
         {left + scaled(stroke[0].x), top + scaled(stroke[0].y), left + scaled(stroke[2].x),
          top + scaled(stroke[2].y)},
         kTextColour);
  }
}

/// Above the box, or inside it at the picture's top; never past the picture's right edge.
Rectangle caption_area(std::string& text, const Rectangle& box, int image_width, int scale) {
  const int width = scale * (stb_easy_font_width(text.data()) + kCaptionMargin);
  const int height = scale * kCaptionHeight;
  const int left = std::max(0, std::min(box.x1, image_width - width));
  const int top = box.y1 >= height ? box.y1 - height : box.y1;
  return {left, top, left + width, top + height};
}

}  // namespace

void draw_detections(Image& image, std::span<const Detection> detections,
                     std::span<const std::string> class_names) {
  const int scale = 1 + std::max(image.width, image.height) / (kPixelsPerScale + 1);
  for (const Detection& detection : std::views::reverse(detections)) {
    require(detection.class_id >= 0 && detection.class_id < std::ssize(class_names),
            "draw: class {} is not among the {} names", detection.class_id, class_names.size());
    outline(image, pixels_of(detection.box, image), scale, colour_of(detection));
  }
  std::vector<Rectangle> taken;
  for (const Detection& detection : detections) {
    std::string text =
        fmt::format("{} {:.2f}", printable(class_names[detection.class_id]), detection.confidence);
    const Rectangle area = caption_area(text, pixels_of(detection.box, image), image.width, scale);
    if (std::ranges::any_of(taken, [&](const Rectangle& other) { return area.overlaps(other); })) {
      continue;
    }
    taken.push_back(area);
    fill(image, area, colour_of(detection));
    write_text(image, text, area.x1 + scale * kCaptionMargin, area.y1 + scale * kCaptionMargin,
               scale);
  }
}

}  // namespace rankfold
