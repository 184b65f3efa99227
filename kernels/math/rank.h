// A score and an index in one integer, so that choosing the best is a comparison of distinct
// integers, whose outcome cannot depend on the order in which they arrive.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/portable.h"

namespace rankfold::math {

/// Larger is better: the higher score, and among equal scores the lower index. This is the type
/// that CUDA's 64-bit atomics take.
using Rank = unsigned long long;

/// Worse than any rank of a positive score.
inline constexpr Rank kNoRank = 0;

inline constexpr int kRankIndexBits = 30;
inline constexpr Rank kLargestRankIndex = (Rank{1} << kRankIndexBits) - 1;
/// The bits of a float from 0 up to 2 are an integer below 2^30, and rise with it.
inline constexpr int kRankBits = kRankIndexBits + 30;

/// `score` is at least 0 and less than 2.
RANKFOLD_INLINE Rank rank_of(float score, int index) {
  uint32_t bits = 0;
  memcpy(&bits, &score, sizeof(bits));
  return Rank{bits} << kRankIndexBits | (kLargestRankIndex - index);
}

RANKFOLD_INLINE float score_of(Rank rank) {
  const auto bits = static_cast<uint32_t>(rank >> kRankIndexBits);
  float score = 0;
  memcpy(&score, &bits, sizeof(score));
  return score;
}

RANKFOLD_INLINE int index_of(Rank rank) { return static_cast<int>(~rank & kLargestRankIndex); }

}  // namespace rankfold::math
