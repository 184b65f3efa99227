// From stored pictures and their labels to a network's input: mosaic, affine warp, colour shift,
// flips and division by 255 in one gather. A `Recipe` holds all that is random about a sample.
//
// Up to four pictures lie on a *canvas* that is never built. It is grey (114) wherever no picture
// lies, and beyond its edges too.
#pragma once

#include "kernels/labels.h"
#include "kernels/operands.h"

namespace rankfold {

/// (x, y) becomes (xx * x + xy * y + x0, yx * x + yy * y + y0).
struct Affine {
  float xx = 1;
  float xy = 0;
  float x0 = 0;
  float yx = 0;
  float yy = 1;
  float y0 = 0;
};

/// A picture on the canvas.
struct Tile {
  /// Where its dense RGB rows start among the stored pixels.
  int64_t first_byte = 0;
  int width = 0;
  /// Where its top left corner lies, which may be off the canvas.
  int left = 0;
  int top = 0;
  /// The whole pixels of the canvas that it covers: at least one.
  Box visible;
  int first_label = 0;
  int label_count = 0;
};

/// Acts in 8-bit HSV, where hue runs from 0 to 180.
struct ColourShift {
  float hue_offset = 0;
  float saturation_gain = 1;
  float value_gain = 1;

  RANKFOLD_INLINE bool changes_anything() const {
    return hue_offset != 0 || saturation_gain != 1 || value_gain != 1;
  }
};

struct Recipe {
  static constexpr int kMostTiles = 4;

  /// They do not overlap.
  InlineList<Tile, kMostTiles> tiles;
  /// From an output pixel's column and row to the canvas, flips included.
  Affine pixel_to_canvas;
  /// From a box's corner on the canvas to the output, flips included.
  Affine corner_to_output;
  /// The square of the warp's scale.
  float area_gain = 1;
  ColourShift colour;
};

struct RenderSamples {
  /// Pixels are fetched as words, so this many bytes after each picture must be readable.
  static constexpr int kOverread = 1;

  const uint8_t* pixels = nullptr;
  /// One for each picture of the output.
  const Recipe* recipes = nullptr;
  /// 3 channels in aligned pixels of 4 elements. Unlike other kernels this one writes the fourth,
  /// as zero, so that a pixel is one store.
  View output;
};

/// Moves the tiles' labels as `RenderSamples` moves their pixels, and keeps their order.
struct TransformLabels {
  /// In the pixels of their stored pictures.
  const Label* stored = nullptr;
  const Recipe* recipes = nullptr;
  /// Of the rendered batch.
  Shape shape;
  /// Whether boxes that end up tiny, thin or mostly cut off are left out, as in training.
  bool drops_remnants = true;
  /// Needs room for all the labels of a recipe's tiles.
  Ragged<Label> output;
};

void run(const RenderSamples& op, Cpu on);
void run(const RenderSamples& op, Cuda on);
void run(const TransformLabels& op, Cpu on);
void run(const TransformLabels& op, Cuda on);

}  // namespace rankfold
