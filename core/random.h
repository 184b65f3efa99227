// Counter-based random numbers: a stream depends on its keys alone, not on who drew before it.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/portable.h"

namespace rankfold {

class Random {
 public:
  RANKFOLD_INLINE explicit Random(uint64_t seed) : key_(mix(seed + kIncrement)) {}

  /// An independent stream for an epoch, a sample or any other index.
  RANKFOLD_INLINE Random fork(uint64_t index) const { return Random(key_ ^ mix(index)); }

  /// An independent stream for a purpose or a tensor's name.
  Random fork(std::string_view name) const {
    Random stream = *this;
    for (const unsigned char letter : name) stream = stream.fork(letter);
    return stream;
  }

  RANKFOLD_INLINE uint64_t bits() { return mix(key_ + ++counter_ * kIncrement); }

  /// In [0, 1).
  RANKFOLD_INLINE float uniform() { return static_cast<float>(bits() >> 40U) * 0x1p-24F; }
  RANKFOLD_INLINE float uniform(float low, float high) { return low + (high - low) * uniform(); }

  /// In [0, bound).
  RANKFOLD_INLINE int below(int bound) { return static_cast<int>(bits() % bound); }
  RANKFOLD_INLINE bool chance(float probability) { return uniform() < probability; }

 private:
  // SplitMix64's increment and finaliser.
  static constexpr uint64_t kIncrement = 0x9E3779B97F4A7C15U;
  RANKFOLD_INLINE static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9U;
    x = (x ^ (x >> 27U)) * 0x94D049BB133111EBU;
    return x ^ (x >> 31U);
  }

  uint64_t key_;
  uint64_t counter_ = 0;
};

}  // namespace rankfold
