#include "io/image.h"

#include <stb_image_write.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string>

#include "io/files.h"
#include "io/image_decoder.h"
#include "io/text.h"

namespace rankfold {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

// Above 90 the writer keeps colour at full resolution, which thin outlines need.
constexpr int kJpegQuality = 92;

constexpr std::array kImageExtensions{
    ".jpg"sv,  ".jpeg"sv, ".jfif"sv, ".mpo"sv,      ".png"sv,  ".bmp"sv,  ".tif"sv,  ".tiff"sv,
    ".webp"sv, ".dng"sv,  ".jp2"sv,  ".jpeg2000"sv, ".avif"sv, ".heic"sv, ".heif"sv, ".gif"sv};

struct ImageFormat {
  std::string_view name;
  std::string_view signature;
  size_t signature_offset = 0;
  /// Null for a format that is known only so that it can be refused by name.
  std::unique_ptr<ImageDecoder> (*make_decoder)(std::FILE*) = nullptr;
};

constexpr ImageFormat kImageFormats[] = {{"JPEG", "\xFF\xD8", 0, make_jpeg_decoder},
                                         {"PNG", "\x89PNG", 0, make_png_or_bmp_decoder},
                                         {"BMP", "BM", 0, make_png_or_bmp_decoder},
                                         {"TIFF", "II*"},
                                         {"TIFF", "MM\0*"sv},
                                         {"WebP", "WEBP", 8},
                                         {"GIF", "GIF8"},
                                         {"JPEG 2000", "jP  ", 4},
                                         {"HEIF or AVIF", "ftyp", 4}};

std::unique_ptr<ImageDecoder> make_decoder(std::FILE* file) {
  std::string start(16, '\0');
  require_input(std::fread(start.data(), 1, start.size(), file) > 0, "the file is empty");
  std::fseek(file, 0, SEEK_SET);
  for (const ImageFormat& format : kImageFormats) {
    if (!std::string_view(start).substr(format.signature_offset).starts_with(format.signature)) {
      continue;
    }
    if (format.make_decoder != nullptr) return format.make_decoder(file);
    reject_input("{} pictures cannot be read; convert it to JPEG or PNG", format.name);
  }
  reject_input("not a JPEG, PNG or BMP picture");
}

/// Returns `use(decoder)` for a picture within the limit, and puts the path before any complaint.
template <class Use>
auto with_decoder(const fs::path& path, const Use& use) {
  try {
    std::error_code error;
    if (!fs::is_regular_file(path, error)) {
      reject_input("{}", error ? error.message() : "not a file");
    }
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                               std::fclose);
    if (!file) reject_input("{}", std::generic_category().message(errno));
    const std::unique_ptr<ImageDecoder> decoder = make_decoder(file.get());
    const ImageSize size = decoder->header().size;
    require_input(size.width > 0 && size.height > 0 && size.pixels() <= kMostImagePixels,
                  "the picture is {} x {}; the limits are 1 and {} pixels", size.width, size.height,
                  kMostImagePixels);
    return use(*decoder);
  } catch (const InputError& cause) {
    throw ImageError(path, cause.what());
  }
}

/// The two source pixels between which a resized pixel lies, along one axis.
struct Neighbours {
  int first = 0;
  int second = 0;
  float second_weight = 0;
};

std::vector<Neighbours> neighbours_along(int source_length, int length) {
  std::vector<Neighbours> all(length);
  const double ratio = static_cast<double>(source_length) / length;
  for (int index = 0; index < length; ++index) {
    const double source = std::clamp((index + 0.5) * ratio - 0.5, 0.0, source_length - 1.0);
    const auto first = static_cast<int>(source);
    all[index] = {first, std::min(first + 1, source_length - 1),
                  static_cast<float>(source - first)};
  }
  return all;
}

}  // namespace

Image read_image(const fs::path& file) {
  return with_decoder(file, [](ImageDecoder& decoder) { return decoder.decode(); });
}

ImageHeader read_image_header(const fs::path& file) {
  return with_decoder(file, [](const ImageDecoder& decoder) { return decoder.header(); });
}

void write_image(const fs::path& file, const Image& image) {
  const std::string extension = lower_case(file.extension().string());
  require_input(extension == ".png" || extension == ".jpg" || extension == ".jpeg",
                "{}: pictures are written as .jpg or .png", file.string());
  std::string encoded;
  const auto append = [](void* to, void* data, int bytes) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(data), bytes);
  };
  const int status = extension == ".png"
                         ? stbi_write_png_to_func(append, &encoded, image.width, image.height,
                                                  Image::kChannels, image.rgb.data(), 0)
                         : stbi_write_jpg_to_func(append, &encoded, image.width, image.height,
                                                  Image::kChannels, image.rgb.data(), kJpegQuality);
  require(status != 0, "{}: cannot encode {} x {} pixels", file.string(), image.width,
          image.height);
  write_file_atomically(file, encoded);
}

Image resize(const Image& image, ImageSize size) {
  if (size == image.size()) return image;
  const std::vector<Neighbours> columns = neighbours_along(image.width, size.width);
  Image resized = Image::filled(size);
  uint8_t* to = resized.rgb.data();
  const int row_length = image.width * Image::kChannels;
  std::vector<float> blended_row(row_length);
  float* blended = blended_row.data();
  for (const Neighbours row : neighbours_along(image.height, size.height)) {
    // Rows first: that pass is contiguous, and so runs on vectors.
    const uint8_t* upper = image.pixel(0, row.first);
    const uint8_t* lower = image.pixel(0, row.second);
#pragma omp simd
    for (int index = 0; index < row_length; ++index) {
      blended[index] = upper[index] + row.second_weight * (lower[index] - upper[index]);
    }
    for (const Neighbours column : columns) {
      const float* left = blended + column.first * Image::kChannels;
      const float* right = blended + column.second * Image::kChannels;
      for (int channel = 0; channel < Image::kChannels; ++channel) {
        const float level = left[channel] + column.second_weight * (right[channel] - left[channel]);
        // NOLINTNEXTLINE(bugprone-incorrect-roundings): a level is never negative
        *to++ = static_cast<uint8_t>(level + 0.5F);
      }
    }
  }
  return resized;
}

std::vector<fs::path> list_images(const fs::path& folder) try {
  std::vector<fs::path> files;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::follow_directory_symlink);
  for (; entry != fs::end(entry); ++entry) {
    const fs::path& path = entry->path();
    if (path.filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (std::ranges::count(kImageExtensions, lower_case(path.extension().string())) != 0 &&
               !entry->is_directory()) {
      files.push_back(path);
    }
  }
  std::ranges::sort(files, {}, &fs::path::native);
  return files;
} catch (const fs::filesystem_error& error) {
  reject_input("{}: cannot list the pictures: {}", folder.string(), error.code().message());
}

}  // namespace rankfold
