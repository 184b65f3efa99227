// What a sweep keeps in its scratch space.
#pragma once

#include "kernels/cpu/conv_plan.h"
#include "kernels/norm.h"

namespace rankfold::cpu {

/// What each thread has to itself.
struct Workspace {
  /// For each point of a block the offset of its halo, or for each patch that of its row.
  int32_t* points = nullptr;
  /// The next block's cache lines.
  const void** lines = nullptr;
  Tile source;
  /// Holds the partner, and then the target.
  float* target = nullptr;

  // For ConvMethod::kPaired: the source paired in two ways, and the partner.
  float* channel_pairs = nullptr;
  float* pixel_pairs = nullptr;
  float* partner_pairs = nullptr;

  // For ConvMethod::kWinograd. The gradient is that of one slice's transformed weights.
  winograd::Planes source_planes;
  winograd::Planes target_planes;
  float* gradient_planes = nullptr;
};

class SweepScratch {
 public:
  /// Without `scratch`, only `bytes` is of use.
  SweepScratch(const ConvPlan& plan, Cpu on, void* scratch);

  size_t bytes() const { return bytes_; }
  Workspace workspace(int thread) const;
  /// Fills `taps` and `paired_taps`.
  void list_taps() const;

  /// For each tap and then each source channel, or pair of them: its offset within a halo.
  int32_t* taps = nullptr;
  int32_t* paired_taps = nullptr;
  PartialSums sums;
  float* weights = nullptr;
  /// A weight gradient for each part.
  float* gradients = nullptr;

 private:
  const ConvPlan& plan_;
  std::byte* workspaces_ = nullptr;
  size_t workspace_bytes_ = 0;
  size_t bytes_ = 0;
};

}  // namespace rankfold::cpu
