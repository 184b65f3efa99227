// Runs CPU kernels as they would run on a lesser processor.
#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

namespace rankfold::test {

/// Calls `check()` once for each instruction set that is built and that this processor has.
template <class Check>
void for_each_instruction_set(Check check) {
  const int64_t supported = hwy::SupportedTargets();
  for (const int64_t target : {HWY_AVX3, HWY_AVX2, HWY_NEON, HWY_BASELINE_SCALAR}) {
    if ((supported & target) == 0) continue;
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace rankfold::test
