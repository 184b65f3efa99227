#include "reference/augment.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace rankfold::reference {
namespace {

constexpr double kGrey = 114;

bool is_inside(const Array& pixels, int x, int y) {
  return x >= 0 && y >= 0 && x < pixels.shape.w && y < pixels.shape.h;
}

LabelledBox cut(LabelledBox box, double width, double height) {
  for (double* x : {&box.x1, &box.x2}) *x = std::clamp(*x, 0.0, width);
  for (double* y : {&box.y1, &box.y2}) *y = std::clamp(*y, 0.0, height);
  return box;
}

double bilinear(const Array& pixels, double x, double y, int channel) {
  double sum = 0;
  for (const double row : {std::floor(y), std::floor(y) + 1}) {
    for (const double column : {std::floor(x), std::floor(x) + 1}) {
      const double level = is_inside(pixels, column, row) ? pixels(0, row, column, channel) : kGrey;
      sum += level * (1 - std::abs(x - column)) * (1 - std::abs(y - row));
    }
  }
  return sum;
}

LabelledBox warped_bounds(const LabelledBox& box, const Warp& by) {
  std::vector<double> xs;
  std::vector<double> ys;
  for (const double x : {box.x1, box.x2}) {
    for (const double y : {box.y1, box.y2}) {
      xs.push_back(by.matrix[0][0] * x + by.matrix[0][1] * y + by.matrix[0][2]);
      ys.push_back(by.matrix[1][0] * x + by.matrix[1][1] * y + by.matrix[1][2]);
    }
  }
  return {std::ranges::min(xs), std::ranges::min(ys), std::ranges::max(xs), std::ranges::max(ys),
          box.class_id};
}

/// The textbook's hue, saturation and value, rounded to 0-179, 0-255 and 0-255.
std::array<double, 3> rgb_to_hsv(double red, double green, double blue) {
  const double most = std::max({red, green, blue});
  const double range = most - std::min({red, green, blue});
  if (range == 0) return {0, 0, most};
  double degrees = 240 + 60 * (red - green) / range;
  if (most == green) degrees = 120 + 60 * (blue - red) / range;
  if (most == red) degrees = 360 + 60 * (green - blue) / range;
  return {std::fmod(std::round(degrees / 2), 180), std::round(255 * range / most), most};
}

std::array<double, 3> hsv_to_rgb(double hue, double saturation, double value) {
  const double within_sector = std::fmod(hue, 30) / 30;
  const double least = value * (1 - saturation / 255);
  const double rising = least + (value - least) * within_sector;
  const double falling = value - (value - least) * within_sector;
  const std::array<double, 3> by_sector[] = {{value, rising, least}, {falling, value, least},
                                             {least, value, rising}, {least, falling, value},
                                             {rising, least, value}, {value, least, falling}};
  return by_sector[static_cast<int>(hue) / 30];
}

}  // namespace

LabelledPicture grey_canvas(int width, int height) { return {Array({1, height, width, 3}, kGrey)}; }

void paste(const LabelledPicture& picture, int left, int top, LabelledPicture& canvas) {
  for (int y = 0; y < picture.pixels.shape.h; ++y) {
    for (int x = 0; x < picture.pixels.shape.w; ++x) {
      if (!is_inside(canvas.pixels, left + x, top + y)) continue;
      for (int c = 0; c < 3; ++c)
        canvas.pixels(0, top + y, left + x, c) = picture.pixels(0, y, x, c);
    }
  }
  for (const LabelledBox& box : picture.boxes) {
    const LabelledBox moved =
        cut({box.x1 + left, box.y1 + top, box.x2 + left, box.y2 + top, box.class_id},
            canvas.pixels.shape.w, canvas.pixels.shape.h);
    if (moved.x2 > moved.x1 && moved.y2 > moved.y1) canvas.boxes.push_back(moved);
  }
}

LabelledPicture warp(const LabelledPicture& canvas, const Warp& by) {
  const auto& m = by.matrix;
  const double determinant = m[0][0] * m[1][1] - m[0][1] * m[1][0];
  LabelledPicture result = grey_canvas(by.width, by.height);
  for (int y = 0; y < by.height; ++y) {
    for (int x = 0; x < by.width; ++x) {
      const double from_x = ((x - m[0][2]) * m[1][1] - (y - m[1][2]) * m[0][1]) / determinant;
      const double from_y = ((y - m[1][2]) * m[0][0] - (x - m[0][2]) * m[1][0]) / determinant;
      for (int c = 0; c < 3; ++c) {
        result.pixels(0, y, x, c) = bilinear(canvas.pixels, from_x, from_y, c);
      }
    }
  }
  for (const LabelledBox& box : canvas.boxes) {
    const LabelledBox after = cut(warped_bounds(box, by), by.width, by.height);
    const double width = after.x2 - after.x1;
    const double height = after.y2 - after.y1;
    const double area_before = (box.x2 - box.x1) * (box.y2 - box.y1) * by.scale * by.scale;
    if (width > 2 && height > 2 && std::max(width / height, height / width) < 100 &&
        width * height / area_before > 0.1) {
      result.boxes.push_back(after);
    }
  }
  return result;
}

LabelledPicture flip(const LabelledPicture& picture, bool left_right, bool up_down) {
  const int width = picture.pixels.shape.w;
  const int height = picture.pixels.shape.h;
  LabelledPicture result = picture;
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      for (int c = 0; c < 3; ++c) {
        result.pixels(0, y, x, c) =
            picture.pixels(0, up_down ? height - 1 - y : y, left_right ? width - 1 - x : x, c);
      }
    }
  }
  for (LabelledBox& box : result.boxes) {
    if (left_right) box = {width - box.x2, box.y1, width - box.x1, box.y2, box.class_id};
    if (up_down) box = {box.x1, height - box.y2, box.x2, height - box.y1, box.class_id};
  }
  return result;
}

Array shift_colour(const Array& pixels, double hue_offset, double saturation_gain,
                   double value_gain) {
  Array result = pixels;
  for (size_t first = 0; first < pixels.values.size(); first += 3) {
    const double* rgb = &pixels.values[first];
    const auto [hue, saturation, value] = rgb_to_hsv(rgb[0], rgb[1], rgb[2]);
    std::ranges::copy(hsv_to_rgb(std::trunc(std::fmod(hue + hue_offset + 180, 180)),
                                 std::trunc(std::min(255.0, saturation * saturation_gain)),
                                 std::trunc(std::min(255.0, value * value_gain))),
                      &result.values[first]);
  }
  return result;
}

}  // namespace rankfold::reference
