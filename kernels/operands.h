// The operands through which batch norm and activations fuse into their neighbours.
//
// Forward, a convolution stores its raw output once and fills a `NormTable`. Whoever consumes it
// computes value = activate(z), with z = scale * raw + shift, as it loads.
//
// Backward, the gradient buffer of such channels gathers dL/dvalue. Its last writer *finishes* it:
// it stores dz = dL/dvalue * activation_slope(z) instead, and sums dz and dz * raw over the pixels.
// From those sums follow the gradients of gamma and beta, and two coefficients with which the
// producer computes dL/draw = scale * dz + raw_factor * raw + offset as it loads.
#pragma once

#include "core/backend.h"
#include "core/view.h"
#include "kernels/math/activation.h"

namespace rankfold {

/// A few items inside a kernel argument.
template <class T, int kMost>
struct InlineList {
  static constexpr int kCapacity = kMost;
  T items[kMost] = {};
  int size = 0;

  RANKFOLD_INLINE const T* begin() const { return items; }
  RANKFOLD_INLINE const T* end() const { return items + size; }
  RANKFOLD_INLINE bool empty() const { return size == 0; }
  void push_back(const T& item) { items[size++] = item; }
};

/// Four rows of floats, with a column for each channel.
struct NormTable {
  static constexpr int kRows = 4;
  float* data = nullptr;
  int stride = 0;

  RANKFOLD_INLINE explicit operator bool() const { return data != nullptr; }
  RANKFOLD_INLINE float* scale() const { return data; }
  RANKFOLD_INLINE float* shift() const { return data + stride; }
  RANKFOLD_INLINE float* mean() const { return data + 2 * stride; }
  RANKFOLD_INLINE float* inverse_deviation() const { return data + 3 * stride; }
};

/// Values to be read. Channels outside `pending` are plain: their value is `raw` itself, and their
/// columns of `norm` are uninitialised.
struct ActivationView {
  View raw;
  NormTable norm;
  Nonlinearity nonlinearity = Nonlinearity::kNone;
  InlineList<ChannelRange, 4> pending;

  RANKFOLD_INLINE bool is_pending(int channel) const {
    bool found = false;
    for (const ChannelRange& range : pending) found |= range.contains(channel);
    return found;
  }
};

/// Channels whose gradient a kernel finishes. Each pointer is to the first of these channels.
struct Finish {
  ChannelRange channels;
  float* raw_factor = nullptr;
  float* offset = nullptr;
  /// Added to.
  float* gamma_gradient = nullptr;
  float* beta_gradient = nullptr;
};

/// Where a kernel puts the gradient with respect to the values of one of its inputs. Finishing
/// takes `raw`, `norm` and `nonlinearity` from that input, and comes after accumulating.
struct GradientSink {
  View gradient;
  bool accumulates = false;
  InlineList<Finish, 4> finishes;

  RANKFOLD_INLINE explicit operator bool() const { return static_cast<bool>(gradient); }

  RANKFOLD_INLINE bool is_finished(int channel) const {
    bool found = false;
    for (const Finish& finish : finishes) found |= finish.channels.contains(channel);
    return found;
  }
};

/// The gradient with respect to a kernel's raw output: `gradient` itself if there is no `raw`, and
/// otherwise math::raw_gradient of the members.
struct GradientSource {
  View gradient;
  View raw;
  const float* scale = nullptr;
  const float* raw_factor = nullptr;
  const float* offset = nullptr;
};

/// Asks a kernel to normalise its output by the statistics of the batch.
struct BatchNormalisation {
  NormTable table;
  const float* gamma = nullptr;
  const float* beta = nullptr;
  float epsilon = 0;
  /// Overwritten; the optimizer step moves the running statistics towards them.
  float* staged_mean = nullptr;
  float* staged_variance = nullptr;

  RANKFOLD_INLINE explicit operator bool() const { return static_cast<bool>(table); }
};

}  // namespace rankfold
