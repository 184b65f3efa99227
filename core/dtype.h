// Element types.
#pragma once

#include <bit>
#include <cstdint>

#include "core/portable.h"

namespace rankfold {

/// The upper half of a float.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  /// Rounds to nearest even.
  RANKFOLD_INLINE explicit BFloat16(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool is_nan = (wide & 0x7FFFFFFFU) > 0x7F800000U;
    bits = is_nan ? 0x7FFFU : (wide + 0x7FFFU + ((wide >> 16U) & 1U)) >> 16U;
#endif
  }

  RANKFOLD_INLINE explicit operator float() const {
#ifdef __CUDA_ARCH__
    return __uint_as_float(uint32_t{bits} << 16U);
#else
    return std::bit_cast<float>(uint32_t{bits} << 16U);
#endif
  }
};

/// `kByte` is for arrays of plain structs and for scratch space.
enum class DType : uint8_t { kFloat32, kBFloat16, kByte };

RANKFOLD_INLINE constexpr int size_of(DType dtype) {
  return dtype == DType::kFloat32 ? 4 : dtype == DType::kBFloat16 ? 2 : 1;
}

constexpr const char* name_of(DType dtype) {
  return dtype == DType::kFloat32 ? "fp32" : dtype == DType::kBFloat16 ? "bf16" : "byte";
}

/// Calls `body` with a value of the C++ type of a floating-point `dtype`.
template <class Body>
decltype(auto) with_element_type(DType dtype, Body&& body) {
  if (dtype == DType::kBFloat16) return body(BFloat16{});
  return body(float{});
}

}  // namespace rankfold
