// PNG and BMP through stb_image, which spreads grey over three channels and drops alpha.
#include <stb_image.h>

#include <cstdlib>

#include "core/error.h"
#include "io/image_decoder.h"

namespace rankfold {
namespace {

/// Notices a read past the end, which the library answers with zeros instead of an error.
struct WatchedFile {
  std::FILE* file = nullptr;
  bool ran_out = false;

  static WatchedFile& from(void* user) { return *static_cast<WatchedFile*>(user); }
};

constexpr stbi_io_callbacks kCallbacks{
    .read =
        [](void* user, char* to, int bytes) {
          WatchedFile& source = WatchedFile::from(user);
          const auto count = static_cast<int>(std::fread(to, 1, bytes, source.file));
          source.ran_out |= count == 0 && bytes > 0;
          return count;
        },
    .skip = [](void* user,
               int bytes) { std::fseek(WatchedFile::from(user).file, bytes, SEEK_CUR); },
    .eof = [](void* user) { return static_cast<int>(WatchedFile::from(user).ran_out); }};

class StbDecoder final : public ImageDecoder {
 public:
  explicit StbDecoder(std::FILE* file) : source_{file} {
    ImageSize& size = header_.size;
    require_input(stbi_info_from_file(file, &size.width, &size.height, nullptr) != 0,
                  "the header is damaged, or states too large a picture");
    size.height = std::abs(size.height);  // negative in a BMP file that starts with its top row
    header_.loses_depth = stbi_is_16_bit_from_file(file) != 0;
  }

  ImageHeader header() const override { return header_; }

  Image decode() override {
    Image image;
    const std::unique_ptr<uint8_t, void (*)(void*)> pixels(
        stbi_load_from_callbacks(&kCallbacks, &source_, &image.width, &image.height, nullptr,
                                 Image::kChannels),
        stbi_image_free);
    require_input(!source_.ran_out && (pixels || std::feof(source_.file) == 0),
                  "the file is cut off or damaged");
    if (!pixels) reject_input("cannot decode the picture: {}", stbi_failure_reason());
    image.rgb.assign(pixels.get(), pixels.get() + image.size().pixels() * Image::kChannels);
    return image;
  }

 private:
  WatchedFile source_;
  ImageHeader header_;
};

}  // namespace

std::unique_ptr<ImageDecoder> make_png_or_bmp_decoder(std::FILE* file) {
  return std::make_unique<StbDecoder>(file);
}

}  // namespace rankfold
