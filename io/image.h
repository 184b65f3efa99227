// Pictures on the host: reading, writing and resizing.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "core/error.h"

namespace rankfold {

/// Larger pictures are refused before anything is allocated for them.
inline constexpr int64_t kMostImagePixels = int64_t{1} << 28U;

struct ImageSize {
  int width = 0;
  int height = 0;

  int64_t pixels() const { return int64_t{width} * height; }

  friend bool operator==(const ImageSize&, const ImageSize&) = default;
};

/// Dense rows of 8-bit red, green and blue.
struct Image {
  static constexpr int kChannels = 3;

  int width = 0;
  int height = 0;
  std::vector<uint8_t> rgb;

  static Image filled(ImageSize size, uint8_t grey = 0) {
    return {size.width, size.height, std::vector<uint8_t>(size.pixels() * kChannels, grey)};
  }

  ImageSize size() const { return {width, height}; }
  uint8_t* pixel(int x, int y) { return &rgb[(int64_t{y} * width + x) * kChannels]; }
  const uint8_t* pixel(int x, int y) const { return &rgb[(int64_t{y} * width + x) * kChannels]; }

  friend bool operator==(const Image&, const Image&) = default;
};

struct ImageHeader {
  /// Of the upright picture.
  ImageSize size;
  /// Whether an EXIF orientation turns or mirrors it.
  bool is_reoriented = false;
  /// Whether it has 16 bits a channel, of which the upper 8 are read.
  bool loses_depth = false;
};

/// A picture that cannot be read, which a data set can do without.
class ImageError : public InputError {
 public:
  ImageError(const std::filesystem::path& file, std::string_view cause)
      : InputError(fmt::format("{}: {}", file.string(), cause)), cause_length_(cause.size()) {}

  /// The message without the path.
  std::string_view cause() const {
    const std::string_view message = what();
    return message.substr(message.size() - cause_length_);
  }

 private:
  size_t cause_length_;
};

/// Reads a JPEG, PNG or BMP file, whatever its extension, and turns it upright. Any other format,
/// and a damaged or cut-off file, is an ImageError.
Image read_image(const std::filesystem::path& file);

/// Reads no more of the file than it needs, so it does not notice damage further on.
ImageHeader read_image_header(const std::filesystem::path& file);

/// Writes a JPEG or a PNG file, as the extension says.
void write_image(const std::filesystem::path& file, const Image& image);

/// Bilinear, without anti-aliasing, with pixel centres aligned and edges clamped.
Image resize(const Image& image, ImageSize size);

/// Every file in or below `folder` with a picture's extension, sorted, without hidden ones. Formats
/// that `read_image` refuses are listed too, so that no picture is passed over in silence.
std::vector<std::filesystem::path> list_images(const std::filesystem::path& folder);

}  // namespace rankfold
