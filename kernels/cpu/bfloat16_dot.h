// The bf16 dot product of AVX512-BF16, which Highway lacks. The guard toggles, as that of simd.h.

#if defined(RANKFOLD_CPU_BFLOAT16_DOT_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RANKFOLD_CPU_BFLOAT16_DOT_H
#undef RANKFOLD_CPU_BFLOAT16_DOT_H
#else
#define RANKFOLD_CPU_BFLOAT16_DOT_H
#endif

#include "kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {

/// Two bf16 in each lane.
inline Floats pair(Floats low, Floats high) {
  const auto bits = hn::Or(hn::PromoteTo(WordTag(), narrow(low)),
                           hn::ShiftLeft<16>(hn::PromoteTo(WordTag(), narrow(high))));
  return Floats(hn::BitCast(FloatTag(), bits));
}

#if HWY_TARGET == HWY_AVX3

/// Only if `has_bfloat16_instructions`.
inline Floats dot_add(Floats pairs, Floats other_pairs, Floats sum) {
  asm("vdpbf16ps %2, %1, %0"
      : "+v"(sum.lanes.raw)
      : "v"(pairs.lanes.raw), "v"(other_pairs.lanes.raw));
  return sum;
}

#else

/// What the instruction computes, so that the layouts of pairs can be tested on any processor.
inline Floats dot_add(Floats pairs, Floats other_pairs, Floats sum) {
  const auto a = hn::BitCast(WordTag(), pairs.lanes);
  const auto b = hn::BitCast(WordTag(), other_pairs.lanes);
  const auto high = hn::Set(WordTag(), 0xFFFF0000U);
  sum = mul_add(Floats(hn::BitCast(FloatTag(), hn::And(a, high))),
                Floats(hn::BitCast(FloatTag(), hn::And(b, high))), sum);
  return mul_add(Floats(hn::BitCast(FloatTag(), hn::ShiftLeft<16>(a))),
                 Floats(hn::BitCast(FloatTag(), hn::ShiftLeft<16>(b))), sum);
}

#endif

}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
