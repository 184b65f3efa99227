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

#include "core/dtype.h"
#include "kernels/math/scalar.h"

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

/// Saturates at e^-87 and e^87, so that neither it nor its reciprocal is subnormal or infinite.
inline Floats exp(Floats a) {
  const Floats limit(87.0F);
  return Floats(hn::Exp(FloatTag(), minimum(limit, maximum(-limit, a)).lanes));
}

inline float sum_of_lanes(Floats a) { return hn::GetLane(hn::SumOfLanes(FloatTag(), a.lanes)); }

inline Floats load(const float* from) { return Floats(hn::LoadU(FloatTag(), from)); }
inline void store(Floats value, float* to) { hn::StoreU(value.lanes, FloatTag(), to); }

inline Floats load(const BFloat16* from) {
  const auto halves = hn::LoadU(HalfTag(), reinterpret_cast<const uint16_t*>(from));
  return Floats(hn::BitCast(FloatTag(), hn::ShiftLeft<16>(hn::PromoteTo(WordTag(), halves))));
}

/// Rounds to nearest even, which Highway's own conversion does not.
inline void store(Floats value, BFloat16* to) {
  const WordTag words;
  const auto bits = hn::BitCast(words, value.lanes);
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), is_odd));
  const auto halves = hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(value.lanes)),
                                     hn::Set(words, 0x7FFF), rounded);
  hn::StoreU(hn::DemoteTo(HalfTag(), hn::BitCast(IntTag(), halves)), HalfTag(),
             reinterpret_cast<uint16_t*>(to));
}

inline Floats load(const uint8_t* from) {
  const auto bytes = hn::LoadU(hn::Rebind<uint8_t, FloatTag>(), from);
  return Floats(hn::ConvertTo(FloatTag(), hn::PromoteTo(IntTag(), bytes)));
}

/// Rounds towards zero, and saturates.
inline void store(Floats value, uint8_t* to) {
  const hn::Rebind<uint8_t, FloatTag> bytes;
  hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(IntTag(), value.lanes)), bytes, to);
}

/// Reads only the first `count` elements, if that is less than `kLanes`; the other lanes are 0.
template <class T>
inline Floats load(const T* from, int count) {
  if (HWY_LIKELY(count >= kLanes)) return load(from);
  T staged[kLanes] = {};
  std::memcpy(staged, from, count * sizeof(T));
  return load(staged);
}

template <class T>
inline void store(Floats value, T* to, int count) {
  if (HWY_LIKELY(count >= kLanes)) return store(value, to);
  T staged[kLanes];
  store(value, staged);
  std::memcpy(to, staged, count * sizeof(T));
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
