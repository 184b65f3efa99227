// Weights and their gradients in the order that the matrix products read and write them.
#pragma once

#include "kernels/cpu/conv_plan.h"
#include "kernels/cpu/gemm.h"

namespace rankfold::cpu {

/// [panel][plane][depth][panel_width]. A plane is a tap of the sweep or a Winograd position, the
/// depth runs over source channels or pairs of them, and the panels over target channels.
struct PackedLayout {
  int planes = 0;
  int depth = 0;
  int panel_width = 0;

  int plane_floats() const { return depth * panel_width; }
  int64_t panel_floats() const { return int64_t{planes} * plane_floats(); }

  PanelMatrix matrix(float* data, int panel, int plane) const {
    return PanelMatrix{data, panel_width, panel_floats()}.from(panel, plane * depth);
  }
};

/// Of the weights, as the plan's method multiplies them.
PackedLayout weight_layout(const ConvPlan& plan);
/// Of the weight gradient of a part: by tap and channel, whatever the method.
PackedLayout gradient_layout(const ConvPlan& plan);

void pack_weights(const ConvPlan& plan, const View& weight, float* packed, Cpu on);

/// Adds the gradients of the parts, which lie one after another, to `weight_gradient`.
void add_weight_gradients(const ConvPlan& plan, float* parts, float* weight_gradient, Cpu on);

}  // namespace rankfold::cpu
