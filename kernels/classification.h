// Both ends of a classifier: making its input, and scoring its logits.
#pragma once

#include <array>

#include "kernels/operands.h"

namespace rankfold {

/// A sample: a stored picture, moved and perhaps then mirrored. What comes into view is black.
struct Crop {
  int32_t picture = 0;
  int8_t rows_down = 0;
  int8_t columns_right = 0;
  bool mirrors = false;
};

/// input = (byte / 255 - mean) / deviation
struct InputScale {
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> deviation{1, 1, 1};
};

struct CropSamples {
  /// Dense RGB pictures, with the sides of `images`, and their classes.
  const uint8_t* pixels = nullptr;
  const int32_t* stored_labels = nullptr;
  const Crop* crops = nullptr;
  InputScale scale;
  View images;
  int32_t* labels = nullptr;
};

/// Means over a batch.
struct ClassLossTerms {
  float cross_entropy = 0;
  float accuracy = 0;
};

/// With a pixel of `logits` for each sample.
struct CrossEntropy {
  View logits;
  const int32_t* labels = nullptr;
  ClassLossTerms* terms = nullptr;
  /// Of the mean cross-entropy.
  View gradient;
};

/// `output` is in fp32.
struct LogSoftmax {
  View logits;
  View output;
};

void run(const CropSamples& op, Cpu on);
void run(const CropSamples& op, Cuda on);
void run(const CrossEntropy& op, Cpu on);
void run(const CrossEntropy& op, Cuda on);
void run(const LogSoftmax& op, Cpu on);
void run(const LogSoftmax& op, Cuda on);

}  // namespace rankfold
