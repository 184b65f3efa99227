// JPEG through libjpeg-turbo, with the orientation from libexif.
#include <algorithm>
#include <cstdio>  // jpeglib.h needs it first

#include "core/error.h"
#include "io/image_decoder.h"

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on
#include <libexif/exif-data.h>

namespace rankfold {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;

/// How an upright pixel's coordinates become those of the stored one, in this order.
struct Orientation {
  bool transposes = false;
  bool mirrors_x = false;
  bool mirrors_y = false;

  /// From EXIF's 1 to 8; any other value means upright.
  static Orientation from_tag(int tag) {
    return {.transposes = tag >= 5 && tag <= 8,
            .mirrors_x = tag == 2 || tag == 3 || tag == 7 || tag == 8,
            .mirrors_y = tag == 3 || tag == 4 || tag == 6 || tag == 7};
  }

  bool is_upright() const { return !transposes && !mirrors_x && !mirrors_y; }

  ImageSize upright_size(ImageSize stored) const {
    return transposes ? ImageSize{stored.height, stored.width} : stored;
  }
};

Orientation orientation_in(jpeg_saved_marker_ptr marker) {
  // XMP shares the marker, and may come first.
  for (; marker != nullptr; marker = marker->next) {
    const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
        exif_data_new_from_data(marker->data, marker->data_length), exif_data_unref);
    if (!exif) throw std::bad_alloc();
    const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry != nullptr && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) {
      return Orientation::from_tag(
          exif_get_short(entry->data, exif_data_get_byte_order(exif.get())));
    }
  }
  return {};
}

Image turn_upright(const Image& stored, Orientation orientation) {
  Image upright = Image::filled(orientation.upright_size(stored.size()));
  for (int y = 0; y < upright.height; ++y) {
    for (int x = 0; x < upright.width; ++x) {
      int from_x = orientation.transposes ? y : x;
      int from_y = orientation.transposes ? x : y;
      if (orientation.mirrors_x) from_x = stored.width - 1 - from_x;
      if (orientation.mirrors_y) from_y = stored.height - 1 - from_y;
      std::copy_n(stored.pixel(from_x, from_y), Image::kChannels, upright.pixel(x, y));
    }
  }
  return upright;
}

/// The inks are stored inverted, as Adobe's programs write them.
void cmyk_to_rgb(const uint8_t* cmyk, int pixels, uint8_t* rgb) {
  for (int pixel = 0; pixel < pixels; ++pixel, cmyk += 4) {
    for (int ink = 0; ink < Image::kChannels; ++ink) *rgb++ = (cmyk[ink] * cmyk[3] + 127) / 255;
  }
}

/// Unwinds through the library, which keeps all its memory in pools that `Decompressor` frees.
[[noreturn]] void throw_error(j_common_ptr info) {
  char message[JMSG_LENGTH_MAX];
  info->err->format_message(info, message);
  reject_input("cannot decode this JPEG file: {}", message);
}

/// The library would only warn, and fill what is missing with grey.
void throw_if_pixels_are_lost(j_common_ptr info, int /*level*/) {
  const int code = info->err->msg_code;
  require_input(code != JWRN_JPEG_EOF, "the file is cut off");
  if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_ARITH_BAD_CODE ||
      code == JWRN_MUST_RESYNC) {
    throw_error(info);
  }
}

struct Decompressor {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct info{};

  Decompressor() {
    info.err = jpeg_std_error(&errors);
    errors.error_exit = throw_error;
    errors.emit_message = throw_if_pixels_are_lost;
    jpeg_create_decompress(&info);
  }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(&info); }
};

class JpegDecoder final : public ImageDecoder {
 public:
  explicit JpegDecoder(std::FILE* file) {
    jpeg_decompress_struct& info = decompressor_.info;
    jpeg_stdio_src(&info, file);
    jpeg_save_markers(&info, kExifMarker, 0xFFFF);
    jpeg_read_header(&info, TRUE);
    stored_size_ = {static_cast<int>(info.image_width), static_cast<int>(info.image_height)};
    orientation_ = orientation_in(info.marker_list);
  }

  ImageHeader header() const override {
    return {.size = orientation_.upright_size(stored_size_),
            .is_reoriented = !orientation_.is_upright()};
  }

  Image decode() override {
    jpeg_decompress_struct& info = decompressor_.info;
    const bool is_cmyk = info.out_color_space == JCS_CMYK;
    if (!is_cmyk) info.out_color_space = JCS_RGB;
    jpeg_start_decompress(&info);
    Image stored = Image::filled(stored_size_);
    std::vector<uint8_t> inks(is_cmyk ? 4 * stored.width : 0);
    for (int y = 0; y < stored.height; ++y) {
      uint8_t* row = is_cmyk ? inks.data() : stored.pixel(0, y);
      jpeg_read_scanlines(&info, &row, 1);
      if (is_cmyk) cmyk_to_rgb(row, stored.width, stored.pixel(0, y));
    }
    if (orientation_.is_upright()) return stored;
    return turn_upright(stored, orientation_);
  }

 private:
  Decompressor decompressor_;
  ImageSize stored_size_;
  Orientation orientation_;
};

}  // namespace

std::unique_ptr<ImageDecoder> make_jpeg_decoder(std::FILE* file) {
  return std::make_unique<JpegDecoder>(file);
}

}  // namespace rankfold
