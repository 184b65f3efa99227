// Vectors of floats that speak the vocabulary of kernels/math/scalar.h.
//
// Highway compiles a file that includes this once for each instruction set, so this header has a
// guard that toggles, and lives in that set's namespace.

#if defined(RANKFOLD_CPU_SIMD_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RANKFOLD_CPU_SIMD_H
#undef RANKFOLD_CPU_SIMD_H
#else
#define RANKFOLD_CPU_SIMD_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <cstring>
#include <type_traits>

#include "core/dtype.h"
#include "kernels/math/scalar.h"
#include "kernels/math/unrolled.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using WordTag = hn::RebindToUnsigned<FloatTag>;
using IntTag = hn::RebindToSigned<FloatTag>;
using HalfTag = hn::Rebind<uint16_t, FloatTag>;

inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(FloatTag()));

// None of these functions may be forced inline: the formulas that call them are compiled for no
// particular instruction set, and must first be inlined into a kernel. Mark kernels HWY_FLATTEN.

struct Floats {
  hn::Vec<FloatTag> lanes;

  Floats() = default;
  explicit Floats(hn::Vec<FloatTag> vector) : lanes(vector) {}
  explicit Floats(float value) : lanes(hn::Set(FloatTag(), value)) {}
};

struct Mask {
  hn::Mask<FloatTag> lanes;
};

inline Floats operator+(Floats a, Floats b) { return Floats(hn::Add(a.lanes, b.lanes)); }
inline Floats operator-(Floats a, Floats b) { return Floats(hn::Sub(a.lanes, b.lanes)); }
inline Floats operator*(Floats a, Floats b) { return Floats(hn::Mul(a.lanes, b.lanes)); }
inline Floats operator/(Floats a, Floats b) { return Floats(hn::Div(a.lanes, b.lanes)); }
inline Floats operator-(Floats a) { return Floats(hn::Neg(a.lanes)); }
inline Floats& operator+=(Floats& a, Floats b) { return a = a + b; }

inline Mask operator<(Floats a, Floats b) { return {hn::Lt(a.lanes, b.lanes)}; }
inline Mask operator>(Floats a, Floats b) { return {hn::Gt(a.lanes, b.lanes)}; }
inline Mask operator==(Floats a, Floats b) { return {hn::Eq(a.lanes, b.lanes)}; }

inline Floats select(Mask condition, Floats if_true, Floats if_false) {
  return Floats(hn::IfThenElse(condition.lanes, if_true.lanes, if_false.lanes));
}
inline Floats maximum(Floats a, Floats b) { return Floats(hn::Max(a.lanes, b.lanes)); }
inline Floats minimum(Floats a, Floats b) { return Floats(hn::Min(a.lanes, b.lanes)); }
inline Floats mul_add(Floats a, Floats b, Floats addend) {
  return Floats(hn::MulAdd(a.lanes, b.lanes, addend.lanes));
}
inline Floats abs(Floats a) { return Floats(hn::Abs(a.lanes)); }
inline Floats floor(Floats a) { return Floats(hn::Floor(a.lanes)); }
inline Floats sqrt(Floats a) { return Floats(hn::Sqrt(a.lanes)); }
inline Floats log(Floats a) { return Floats(hn::Log(FloatTag(), a.lanes)); }

/// e^x as power * numerator / denominator, to 7e-7 for |x| < 10 and 2e-6 beyond. A ratio takes
/// fewer steps than a polynomial, and the sigmoid has to divide anyway.
struct ExpRatio {
  Floats power;
  Floats numerator;
  Floats denominator;
};

/// Saturates at e^-87 and e^87, so that neither it nor its reciprocal is subnormal or infinite.
inline ExpRatio exp_ratio(Floats x) {
  const Floats limit(87.0F);
  const Floats log2_e(1.44269504F);
  // Adding this rounds to an integer, and leaves that integer's biased exponent in the low bits.
  const Floats rounder(0x1.8p23F + 127);
  const Floats clamped = minimum(limit, maximum(-limit, x));
  const Floats biased = mul_add(clamped, log2_e, rounder);
  const Floats fraction = mul_add(clamped, log2_e, rounder - biased);
  // The minimax (2, 2) approximant of 2^fraction on [-1/2, 1/2].
  const Floats even = mul_add(fraction, fraction, Floats(25.0391133F));
  const Floats slope(8.67784114F);
  const auto power = hn::ShiftLeft<23>(hn::BitCast(WordTag(), biased.lanes));
  return {Floats(hn::BitCast(FloatTag(), power)), mul_add(fraction, slope, even),
          mul_add(fraction, -slope, even)};
}

inline Floats exp(Floats x) {
  const ExpRatio ratio = exp_ratio(x);
  return ratio.power * (ratio.numerator / ratio.denominator);
}

/// Takes the place of math::sigmoid, with one division where that would have two.
inline Floats sigmoid(Floats x) {
  const ExpRatio ratio = exp_ratio(-x);
  return ratio.denominator / mul_add(ratio.power, ratio.numerator, ratio.denominator);
}

inline float sum_of_lanes(Floats a) { return hn::GetLane(hn::SumOfLanes(FloatTag(), a.lanes)); }

inline Floats load(const float* from) { return Floats(hn::LoadU(FloatTag(), from)); }
inline void store(Floats value, float* to) { hn::StoreU(value.lanes, FloatTag(), to); }

/// The bits of a bf16 in the low half of each lane. Rounds to nearest even, which Highway's own
/// conversion does not.
inline hn::Vec<WordTag> bfloat16_bits(Floats value) {
  const WordTag words;
  const auto bits = hn::BitCast(words, value.lanes);
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), is_odd));
  return hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(value.lanes)), hn::Set(words, 0x7FFF),
                        rounded);
}

/// Whether the processor has AVX512-BF16. Its instructions are written as assembly: intrinsics
/// would need another build of all kernels.
inline bool has_bfloat16_instructions() {
#if HWY_TARGET == HWY_AVX3
  return __builtin_cpu_supports("avx512bf16") != 0;
#else
  return false;
#endif
}

inline hn::Vec<HalfTag> narrow(Floats value) {
#if HWY_TARGET == HWY_AVX3
  if (HWY_LIKELY(has_bfloat16_instructions())) {
    hn::Vec<HalfTag> halves;
    asm volatile("vcvtneps2bf16 %1, %0" : "=v"(halves.raw) : "v"(value.lanes.raw));
    return halves;
  }
#endif
  return hn::DemoteTo(HalfTag(), hn::BitCast(IntTag(), bfloat16_bits(value)));
}
inline Floats widen(hn::Vec<HalfTag> halves) {
  return Floats(hn::BitCast(FloatTag(), hn::ShiftLeft<16>(hn::PromoteTo(WordTag(), halves))));
}

inline Floats load(const BFloat16* from) { return widen(hn::LoadU(HalfTag(), &from->bits)); }
inline void store(Floats value, BFloat16* to) { hn::StoreU(narrow(value), HalfTag(), &to->bits); }

inline Floats load(const uint8_t* from) {
  const auto bytes = hn::LoadU(hn::Rebind<uint8_t, FloatTag>(), from);
  return Floats(hn::ConvertTo(FloatTag(), hn::PromoteTo(IntTag(), bytes)));
}

/// Rounds towards zero, and saturates.
inline void store(Floats value, uint8_t* to) {
  const hn::Rebind<uint8_t, FloatTag> bytes;
  hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(IntTag(), value.lanes)), bytes, to);
}

/// Whether the processor can mask loads and stores of `T`, and so needs no staging for a few.
template <class T>
inline constexpr bool kHasMaskedAccess =
    (HWY_TARGET == HWY_AVX3 && sizeof(T) > 1) || (HWY_TARGET == HWY_AVX2 && sizeof(T) == 4);

/// Reads only the first `count` elements, if that is less than `kLanes`; the other lanes are 0.
template <class T>
inline Floats load(const T* from, int count) {
  if (HWY_LIKELY(count >= kLanes)) return load(from);
  if constexpr (!kHasMaskedAccess<T>) {
    T staged[kLanes] = {};
    std::memcpy(staged, from, count * sizeof(T));
    return load(staged);
  } else if constexpr (std::is_same_v<T, float>) {
    return Floats(hn::MaskedLoad(hn::FirstN(FloatTag(), count), FloatTag(), from));
  } else {
    return widen(hn::MaskedLoad(hn::FirstN(HalfTag(), count), HalfTag(), &from->bits));
  }
}

template <class T>
inline void store(Floats value, T* to, int count) {
  if (HWY_LIKELY(count >= kLanes)) return store(value, to);
  if constexpr (!kHasMaskedAccess<T>) {
    T staged[kLanes];
    store(value, staged);
    std::memcpy(to, staged, count * sizeof(T));
  } else if constexpr (std::is_same_v<T, float>) {
    hn::BlendedStore(value.lanes, hn::FirstN(FloatTag(), count), FloatTag(), to);
  } else {
    hn::BlendedStore(narrow(value), hn::FirstN(HalfTag(), count), HalfTag(), &to->bits);
  }
}

}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

/// In namespace `rankfold`: defines `run(const Op&, Cpu)` as `function` of the best instruction
/// set.
#define RANKFOLD_RUN_ON_BEST_TARGET(Op, function)                                        \
  namespace cpu {                                                                        \
  HWY_EXPORT(function);                                                                  \
  static void dispatch(const Op& op, Cpu on) { HWY_DYNAMIC_DISPATCH(function)(op, on); } \
  }                                                                                      \
  void run(const Op& op, Cpu on) { cpu::dispatch(op, on); }

#endif
