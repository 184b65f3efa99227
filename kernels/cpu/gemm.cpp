// A micro-kernel keeps a few rows of one panel of the result in registers. Each step along the
// depth loads one row of the right panel, and broadcasts one left element for each row. The right
// panel stays in L1 while the rows pass by, so the multiply-add units are the limit.
#include "kernels/cpu/gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/portable.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/bfloat16_dot.h"

HWY_BEFORE_NAMESPACE();
namespace rankfold::cpu::HWY_NAMESPACE {
namespace {

// Sums get three quarters of the registers; the rest hold a row of the panel and a broadcast.
constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;
constexpr int kPanelVectors = kRegisters / 8;
static_assert(kPanelVectors * kLanes <= kWidestPanel);

/// Each row also takes a general register, of which x86 can spare 8.
constexpr int kMostRows = 8;
constexpr int most_rows(int vectors) { return std::min(kMostRows, kRegisters * 3 / 4 / vectors); }

/// This much of a right panel fills half of a 32 KB L1, or the same share of the 48 KB that come
/// with AVX-512.
constexpr int kMostDepth = HWY_TARGET == HWY_AVX3 ? 96 : 256;
/// This much of the left matrix stays in L2 while the panels pass by.
constexpr int kMostLeftElements = 40 * 1024;

/// A product with one panel, in which every group of rows has the same size.
struct Strip {
  GatheredMatrix left;
  PanelMatrix right;
  PanelMatrix result;
  int groups = 0;
  int depth = 0;
  bool accumulates = false;
  int lines_per_group = 0;
};

template <bool kPaired, int kVectors, int kRows>
HWY_FLATTEN void multiply_strip(const Strip& strip, Lookahead& lookahead) {
  const int32_t* const columns_end = strip.left.columns + strip.depth;
  const int64_t right_pitch = strip.right.row_pitch;
  const int64_t result_pitch = strip.result.row_pitch;
  float* result = strip.result.data;
  for (int group = 0; group < strip.groups; ++group) {
    const auto* const last_line = std::min(lookahead.end, lookahead.next + strip.lines_per_group);
    for (const auto* line = lookahead.next; line != last_line; ++line)
      __builtin_prefetch(*line, 0, 3);
    lookahead.next = last_line;

    const float* left[kRows];
    Floats sums[kRows][kVectors];
    RANKFOLD_UNROLLED for (int row = 0; row < kRows; ++row) {
      left[row] = strip.left.data + strip.left.rows[group * kRows + row];
      // Hides that the rows share a base, which the compiler would add again at every step.
      asm("" : "+r"(left[row]));
      RANKFOLD_UNROLLED for (Floats& sum : sums[row]) sum = Floats(0.0F);
    }

    const float* right = strip.right.data;
    for (const int32_t* column = strip.left.columns; column != columns_end; ++column) {
      Floats factors[kVectors];
      RANKFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) factors[v] = load(right + v * kLanes);
      right += right_pitch;
      RANKFOLD_UNROLLED for (int row = 0; row < kRows; ++row) {
        const Floats element(left[row][*column]);
        RANKFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
          sums[row][v] = kPaired ? dot_add(element, factors[v], sums[row][v])
                                 : mul_add(element, factors[v], sums[row][v]);
        }
      }
    }

    const bool accumulates = strip.accumulates;
    RANKFOLD_UNROLLED for (int row = 0; row < kRows; ++row) {
      RANKFOLD_UNROLLED for (int v = 0; v < kVectors; ++v) {
        if (accumulates) sums[row][v] += load(result + v * kLanes);
        store(sums[row][v], result + v * kLanes);
      }
      result += result_pitch;
    }
  }
}

using StripKernel = void (*)(const Strip&, Lookahead&);

/// Indexed by (vectors - 1) * kMostRows + rows - 1.
template <bool kPaired, int... kIndex>
constexpr auto list_kernels(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array<StripKernel, sizeof...(kIndex)>{
      multiply_strip<kPaired, kIndex / kMostRows + 1,
                     std::min(kIndex % kMostRows + 1, most_rows(kIndex / kMostRows + 1))>...};
}

template <bool kPaired>
constexpr auto kKernels =
    list_kernels<kPaired>(std::make_integer_sequence<int, kPanelVectors * kMostRows>());

/// Splits the rows evenly: a last group of one or two would wait on the latency of its sums.
void multiply_panel(Strip strip, int rows, int vectors, bool paired, Lookahead& lookahead) {
  const StripKernel* kernels =
      &(paired ? kKernels<true> : kKernels<false>)[(vectors - 1) * kMostRows];
  const int groups = ceil_div(rows, most_rows(vectors));
  const int tall = ceil_div(rows, groups);
  const int short_groups = groups * tall - rows;
  strip.lines_per_group = 1 + static_cast<int>(lookahead.lines_per_multiply_add *
                                               (tall * vectors * kLanes * strip.depth));
  strip.groups = groups - short_groups;
  kernels[tall - 1](strip, lookahead);
  if (short_groups == 0) return;
  strip.left.rows += strip.groups * tall;
  strip.result = strip.result.from(0, strip.groups * tall);
  strip.groups = short_groups;
  kernels[tall - 2](strip, lookahead);
}

}  // namespace

VectorUnit vector_unit() { return {kLanes, kPanelVectors, has_bfloat16_instructions()}; }

void multiply(const Gemm& gemm, Lookahead& lookahead) {
  const int depth_step = even_share(gemm.depth, kMostDepth);
  const int row_step = round_up(even_share(gemm.rows, kMostLeftElements / depth_step), 24);
  for (int row = 0; row < gemm.rows; row += row_step) {
    // A product of depth 0 still clears the result.
    for (int depth = 0; depth == 0 || depth < gemm.depth; depth += depth_step) {
      for (int panel = 0; panel * gemm.panel_width < gemm.columns; ++panel) {
        const int width = std::min(gemm.panel_width, gemm.columns - panel * gemm.panel_width);
        multiply_panel({.left = {gemm.left.data, gemm.left.rows + row, gemm.left.columns + depth},
                        .right = gemm.right.from(panel, depth),
                        .result = gemm.result.from(panel, row),
                        .depth = std::min(depth_step, gemm.depth - depth),
                        .accumulates = gemm.accumulates || depth > 0},
                       std::min(row_step, gemm.rows - row), ceil_div(width, kLanes), gemm.paired,
                       lookahead);
      }
    }
  }
}

HWY_FLATTEN void pair_neighbours(const Runs& runs, float* pairs) {
  auto* to = reinterpret_cast<BFloat16*>(pairs);
  const int length = runs.length;
  for (int64_t start = 0; start < int64_t{runs.count} * runs.pitch; start += runs.pitch) {
    const float* from = runs.data + start;
    for (int at = 0; at < length; at += kLanes)
      store(load(from + at, length - at), to + start + at);
    if (kLanes == 1 && length % 2 == 1) store(Floats(0.0F), to + start + length);
  }
}

HWY_FLATTEN void pair_distant(const Runs& runs, int count, int distance, float* pairs) {
  const int complete = runs.length - distance;
  for (int64_t start = 0; start < int64_t{runs.count} * runs.pitch; start += runs.pitch) {
    const float* from = runs.data + start;
    for (int at = 0; at < count; at += kLanes) {
      const Floats high = at < complete ? load(from + at + distance) : Floats(0.0F);
      store(pair(load(from + at), high), pairs + start + at);
    }
  }
}

HWY_FLATTEN void add_runs(const Runs& runs, float* total) {
  std::copy_n(runs.data, runs.length, total);
  for (int64_t run = 1; run < runs.count; ++run) {
    const float* from = runs.data + run * runs.pitch;
    for (int at = 0; at < runs.length; at += kLanes) {
      store(load(total + at) + load(from + at), total + at);
    }
  }
}

}  // namespace rankfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankfold::cpu {

HWY_EXPORT(vector_unit);
HWY_EXPORT(multiply);
HWY_EXPORT(pair_neighbours);
HWY_EXPORT(pair_distant);
HWY_EXPORT(add_runs);

VectorUnit vector_unit() { return HWY_DYNAMIC_DISPATCH(vector_unit)(); }

void multiply(const Gemm& gemm, Lookahead& lookahead) {
  HWY_DYNAMIC_DISPATCH(multiply)(gemm, lookahead);
}

void pair_neighbours(const Runs& runs, float* pairs) {
  HWY_DYNAMIC_DISPATCH(pair_neighbours)(runs, pairs);
}

void pair_distant(const Runs& runs, int count, int distance, float* pairs) {
  HWY_DYNAMIC_DISPATCH(pair_distant)(runs, count, distance, pairs);
}

void add_runs(const Runs& runs, float* total) { HWY_DYNAMIC_DISPATCH(add_runs)(runs, total); }

}  // namespace rankfold::cpu
#endif
