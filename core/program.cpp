#include "core/program.h"

#include "core/stopwatch.h"

namespace rankfold {
namespace {

// Lets a weight gradient overlap the data gradients of the next two or three layers.
constexpr int kCudaReuseDelay = 6;

}  // namespace

Program::Program(const Tape& tape, Arena& arena) : arena_(&arena), launches_(tape.launches()) {
  std::vector<std::vector<Access>> accesses;
  for (Launch& launch : launches_) {
    Binder binder;
    launch.bind(binder);
    accesses.push_back(binder.accesses());
  }
  plan_ = make_plan(accesses, arena.device().is_cuda() ? kCudaReuseDelay : 0);
}

std::vector<Task> Program::bind() {
  arena_->place(plan_);
  std::vector<Task> tasks;
  for (size_t index = 0; index < launches_.size(); ++index) {
    Binder binder;
    tasks.push_back({launches_[index].bind(binder), plan_.dependencies[index]});
  }
  return tasks;
}

void Program::replay() {
  if (arena_generation_ != arena_->generation()) {
    submit_ = arena_->device().driver().compile(bind());
    arena_generation_ = arena_->generation();
  }
  submit_();
}

std::vector<Program::Timing> Program::time_launches(int repeats) {
  const Device& device = arena_->device();
  const std::vector<Task> tasks = bind();
  arena_generation_ = -1;
  std::vector<Timing> timings;
  for (size_t index = 0; index < tasks.size(); ++index) {
    std::vector<Task> chain{{.submit = tasks[index].submit}};
    for (int run = 1; run < repeats; ++run) chain.push_back({tasks[index].submit, {run - 1}});
    const auto submit = device.driver().compile(std::move(chain));
    if (device.is_cuda()) submit();  // a graph's first launch also uploads it
    device.synchronize();
    const Stopwatch stopwatch;
    submit();
    device.synchronize();
    timings.push_back({launches_[index].name, stopwatch.seconds() / repeats});
  }
  return timings;
}

void run_once(const Tape& tape) {
  Arena arena(tape.device());
  Program program(tape, arena);
  program.replay();
  tape.device().synchronize();
}

}  // namespace rankfold
