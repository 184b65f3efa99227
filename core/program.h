// A planned tape, ready to replay: a list on the CPU, one graph on CUDA.
#pragma once

#include <string>
#include <vector>

#include "core/arena.h"
#include "core/tape.h"

namespace rankfold {

class Program {
 public:
  struct Timing {
    std::string name;
    double seconds = 0;
  };

  /// `arena` must outlive the program.
  Program(const Tape& tape, Arena& arena);

  /// Submits the launches and returns without waiting for the device.
  void replay();

  /// Times each launch alone, as the mean of `repeats` runs in a row. Launches that accumulate do
  /// so each time, so the results are of no use afterwards.
  std::vector<Timing> time_launches(int repeats);

  const Plan& plan() const { return plan_; }

 private:
  std::vector<Task> bind();

  Arena* arena_;
  std::vector<Launch> launches_;
  Plan plan_;
  std::function<void()> submit_;
  int arena_generation_ = -1;
};

/// Plans, replays and waits: for work that is done once.
void run_once(const Tape& tape);

}  // namespace rankfold
