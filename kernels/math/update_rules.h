// The optimizers' update rules. A rule says what state it keeps, and turns the gradient `g`, after
// clipping and L2 decay, into the amount that the weight falls by. docs/optimizers.md has the
// formulas; kernels/optimizer_table.h gives the rules their names and defaults.
#pragma once

#include "kernels/math/scalar.h"
#include "kernels/optimizer_step.h"

namespace rankfold::math {

/// An exponential average's coefficients. Each is rounded from double: 1 - 0.999F is 1e-5 off.
struct Smoothing {
  float keep = 0;
  float take = 0;

  Smoothing() = default;
  RANKFOLD_INLINE explicit Smoothing(double beta)
      : keep(static_cast<float>(beta)), take(static_cast<float>(1 - beta)) {}

  template <class T>
  RANKFOLD_INLINE T operator()(T average, T sample) const {
    return mul_add(T(keep), average, T(take) * sample);
  }
};

/// The hyperparameters as they stand at one update.
struct Coefficients {
  float momentum = 0;
  Smoothing beta1;
  Smoothing beta1_squared;
  Smoothing beta2;
  /// 1 / (1 - beta1^t) and 1 / (1 - beta2^t).
  float unbias_m = 1;
  float unbias_v = 1;
  float eps = 0;
  /// (1 + beta0) / N and beta0 / N.
  float positive = 1;
  float negative = 0;
  bool momenta_take_turns = false;
  bool nesterov = false;
  bool amsgrad = false;
};

/// One weight's update in progress, with the steps that rules are made of. Those that advance some
/// state are to be called once.
template <class T>
struct Update {
  const Coefficients& k;
  T rate;
  T g;
  RuleState<T> state;

  RANKFOLD_INLINE T heavy_ball(T push) { return state.m = mul_add(T(k.momentum), state.m, push); }

  RANKFOLD_INLINE T unbiased(T average) const { return average * T(k.unbias_m); }
  RANKFOLD_INLINE T mean() { return state.m = k.beta1(state.m, g); }

  /// Overshoots from the previous update's average past this one's.
  RANKFOLD_INLINE T positive_negative_mean() {
    const T previous = k.momenta_take_turns ? state.other_m : state.m;
    state.m = k.beta1_squared(state.m, g);
    return T(k.positive) * state.m - T(k.negative) * previous;
  }

  /// Candidates for the next `v`. The last is around the mean as it now stands.
  RANKFOLD_INLINE T mean_square() const { return k.beta2(state.v, g * g); }
  RANKFOLD_INLINE T yogi_square() const {
    const T square = g * g;
    const T step = T(k.beta2.take) * square;
    return select(state.v > square, state.v - step,
                  select(state.v < square, state.v + step, state.v));
  }
  RANKFOLD_INLINE T variance() const { return k.beta2(state.v, (g - state.m) * (g - state.m)); }

  RANKFOLD_INLINE T unbiased_root(T next_v) {
    state.v = next_v;
    if (k.amsgrad) next_v = state.max_v = maximum(state.max_v, next_v);
    return sqrt(next_v * T(k.unbias_v));
  }

  RANKFOLD_INLINE T adaptive_step(T average, T next_v) {
    return rate * unbiased(average) / (unbiased_root(next_v) + T(k.eps));
  }

  /// From 1/2 for a steady gradient towards 1 for one that changes fast.
  RANKFOLD_INLINE T friction() {
    const T change = abs(g - state.previous_g);
    state.previous_g = g;
    return sigmoid(change);
  }
};

/// `other_m` and `max_v` come with the options pnm_lag and amsgrad.
using Keeps = RuleState<bool>;

struct Sgd {
  static constexpr Keeps kKeeps{.m = true};
  template <class T>
  RANKFOLD_INLINE static T descent(Update<T>& u) {
    const T velocity = u.heavy_ball(u.g);
    return u.rate * (u.k.nesterov ? mul_add(T(u.k.momentum), velocity, u.g) : velocity);
  }
};

struct RmsProp {
  static constexpr Keeps kKeeps{.m = true, .v = true};
  template <class T>
  RANKFOLD_INLINE static T descent(Update<T>& u) {
    u.state.v = u.mean_square();
    return u.rate * u.heavy_ball(u.g / (sqrt(u.state.v) + T(u.k.eps)));
  }
};

struct Adam {
  static constexpr Keeps kKeeps{.m = true, .v = true};
  template <class T>
  RANKFOLD_INLINE static T descent(Update<T>& u) {
    return u.adaptive_step(u.mean(), u.mean_square());
  }
};

struct DiffGrad {
  static constexpr Keeps kKeeps{.m = true, .v = true, .previous_g = true};
  template <class T>
  RANKFOLD_INLINE static T descent(Update<T>& u) {
    return u.friction() * Adam::descent(u);
  }
};

struct Yogi {
  static constexpr Keeps kKeeps{.m = true, .v = true};
  template <class T>
  RANKFOLD_INLINE static T descent(Update<T>& u) {
    return u.adaptive_step(u.mean(), u.yogi_square());
  }
};

struct AdaBelief {
  static constexpr Keeps kKeeps{.m = true, .v = true};
  template <class T>
  RANKFOLD_INLINE static T descent(Update<T>& u) {
    const T mean = u.mean();
    return u.adaptive_step(mean, u.variance() + T(u.k.eps));
  }
};

struct EAdam {
  static constexpr Keeps kKeeps{.m = true, .v = true};
  template <class T>
  RANKFOLD_INLINE static T descent(Update<T>& u) {
    return u.rate * u.unbiased(u.mean()) / u.unbiased_root(u.mean_square() + T(u.k.eps));
  }
};

struct Pnm {
  static constexpr Keeps kKeeps{.m = true};
  template <class T>
  RANKFOLD_INLINE static T descent(Update<T>& u) {
    return u.rate * u.positive_negative_mean();
  }
};

struct AdaPnm {
  static constexpr Keeps kKeeps{.m = true, .v = true};
  template <class T>
  RANKFOLD_INLINE static T descent(Update<T>& u) {
    return u.adaptive_step(u.positive_negative_mean(), u.mean_square());
  }
};

struct DiffPnm {
  static constexpr Keeps kKeeps{.m = true, .v = true, .previous_g = true};
  template <class T>
  RANKFOLD_INLINE static T descent(Update<T>& u) {
    return u.friction() * AdaPnm::descent(u);
  }
};

struct YogiPnm {
  static constexpr Keeps kKeeps{.m = true, .v = true};
  template <class T>
  RANKFOLD_INLINE static T descent(Update<T>& u) {
    return u.adaptive_step(u.positive_negative_mean(), u.yogi_square());
  }
};

struct PnmBelief {
  static constexpr Keeps kKeeps{.m = true, .v = true};
  template <class T>
  RANKFOLD_INLINE static T descent(Update<T>& u) {
    const T mean = u.positive_negative_mean();
    return u.adaptive_step(mean, u.variance());
  }
};

struct EpsMomentum {
  static constexpr Keeps kKeeps{.m = true};
  template <class T>
  RANKFOLD_INLINE static T descent(Update<T>& u) {
    // Added to the weight by itself, eps would be lost to rounding.
    return u.rate * u.unbiased(u.mean()) - T(u.k.eps);
  }
};

}  // namespace rankfold::math
