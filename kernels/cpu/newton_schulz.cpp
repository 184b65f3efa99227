// A task owns a run of the flat buffers, or one matrix. The products between these passes take
// nearly all of the time.
#include "kernels/math/newton_schulz.h"

#include "kernels/cpu/flat_runs.h"

namespace rankfold {

void run(const LookAhead& op, Cpu on) {
  cpu::for_each_run(on, op.size, [&](int /*run*/, int begin, int end) {
    for (int index = begin; index < end; ++index) math::look_ahead(op, index);
  });
}

void run(const NewtonSchulzTerms& op, Cpu on) {
  if (!*op.condition) return;
  cpu::parallel_for(on, op.count, [&](int64_t task, int /*thread*/) {
    const SquareMatrix matrix = op.matrices[task];
    float trace = 0;
    for (int row = 0; row < matrix.side; ++row) trace += math::gram_diagonal(op, matrix, row);
    const float factor = math::normalising_factor(op, trace);
    for (int row = 0; row < matrix.side; ++row) {
      for (int column = 0; column < matrix.side; ++column) {
        math::newton_schulz_terms(op, matrix, row, column, factor);
      }
    }
  });
}

}  // namespace rankfold
