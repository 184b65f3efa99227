#include "kernels/limits.h"

#include <cstring>
#include <numeric>
#include <vector>

#include "kernels/cpu/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/limits.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/bfloat16_dot.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

/// Covers the latency of two units, and fits in 16 registers.
constexpr int kChains = 14;
constexpr int kRounds = 1 << 22;

bool uses_pairs(DType dtype) { return dtype == DType::kBFloat16 && has_bfloat16_instructions(); }

template <bool kPaired>
HWY_FLATTEN float spin_chains(float seed) {
  const Floats factor(seed);
  Floats sums[kChains];
  RANKFOLD_UNROLLED for (int chain = 0; chain < kChains; ++chain) sums[chain] = Floats(chain);
  for (int round = 0; round < kRounds; ++round) {
    RANKFOLD_UNROLLED for (Floats& sum : sums) {
      sum = kPaired ? dot_add(factor, factor, sum) : mul_add(factor, factor, sum);
    }
  }
  Floats total(0.0F);
  RANKFOLD_UNROLLED for (const Floats sum : sums) total += sum;
  return sum_of_lanes(total);
}

}  // namespace

float spin(DType dtype, float seed) {
  return uses_pairs(dtype) ? spin_chains<true>(seed) : spin_chains<false>(seed);
}

double flops_of_spin(DType dtype) {
  return (uses_pairs(dtype) ? 4.0 : 2.0) * kLanes * kChains * kRounds;
}

}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold {
namespace cpu {
namespace {

HWY_EXPORT(spin);
HWY_EXPORT(flops_of_spin);

float spin(DType dtype, float seed) { return HWY_DYNAMIC_DISPATCH(spin)(dtype, seed); }
double flops_of_spin(DType dtype) { return HWY_DYNAMIC_DISPATCH(flops_of_spin)(dtype); }

}  // namespace
}  // namespace cpu

double flops_of(const SpinArithmetic& op, Cpu on) {
  return on.threads * cpu::flops_of_spin(op.dtype);
}

void run(const SpinArithmetic& op, Cpu on) {
  std::vector<float> totals(on.threads);
  cpu::parallel_for(on, on.threads, [&](int64_t task, int /*thread*/) {
    totals[task] = cpu::spin(op.dtype, 1e-3F * static_cast<float>(task + 1));
  });
  *op.result = std::accumulate(totals.begin(), totals.end(), 0.0F);
}

void run(const CopyBytes& op, Cpu on) {
  cpu::parallel_for(on, on.threads, [&](int64_t task, int /*thread*/) {
    const size_t begin = op.bytes * task / on.threads;
    const size_t end = op.bytes * (task + 1) / on.threads;
    std::memcpy(static_cast<std::byte*>(op.to) + begin,
                static_cast<const std::byte*>(op.from) + begin, end - begin);
  });
}

}  // namespace rankfold
#endif
