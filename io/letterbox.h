// Fitting one picture into a detector's input for prediction, and mapping boxes back.
#pragma once

#include "core/tape.h"
#include "io/image.h"
#include "kernels/labels.h"

namespace rankfold {

/// A picture scaled, up or down, until its longer side is `imgsz`, and centred in the least padding
/// that makes both sides multiples of 32.
struct Letterbox {
  ImageSize original;
  double ratio = 1;
  ImageSize resized;
  ImageSize padded;

  /// `imgsz` must be a multiple of 32.
  static Letterbox fit(ImageSize picture, int imgsz);

  Shape input_shape() const { return {1, padded.height, padded.width, Image::kChannels}; }

  /// From the input's pixels to the picture's own, clipped to it.
  Box to_original(const Box& box) const;
};

/// Holds one picture at a time on the device, so that one program serves all pictures with the
/// same `input_shape()`.
class PictureInput {
 public:
  PictureInput(const Device& device, int imgsz, DType precision);

  /// Replaces the picture. Waits for the device.
  Letterbox load(const Image& image) const;

  /// Records making the input, as in a `Batch`, from whichever picture is loaded at a replay.
  Tensor record(Tape& tape, Shape input_shape) const;

 private:
  int imgsz_;
  DType precision_;
  Tensor pixels_;
  Tensor recipe_;
};

}  // namespace rankfold
