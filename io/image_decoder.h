// What io/image.cpp asks of each picture format.
#pragma once

#include <cstdio>
#include <memory>

#include "io/image.h"

namespace rankfold {

/// Reads the header when it is made. Its InputErrors give the cause; the caller adds the path.
class ImageDecoder {
 public:
  virtual ~ImageDecoder() = default;

  virtual ImageHeader header() const = 0;

  /// The upright picture. Call this once at most.
  virtual Image decode() = 0;
};

/// `file` is at its start, and must outlive the decoder.
std::unique_ptr<ImageDecoder> make_jpeg_decoder(std::FILE* file);
std::unique_ptr<ImageDecoder> make_png_or_bmp_decoder(std::FILE* file);

}  // namespace rankfold
