// What the tools say while they work. All of it goes to standard error.
#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string>

#include "core/stopwatch.h"

namespace rankfold {

template <class... Args>
void say(fmt::format_string<Args...> message, Args&&... args) {
  fmt::print(stderr, "{}\n", fmt::format(message, std::forward<Args>(args)...));
}

/// "59s", "2m05s" or "1h02m".
std::string format_duration(double seconds);

/// One line that redraws itself on a terminal. In a log, it appears once a minute and at the end.
class ProgressBar {
 public:
  /// `later` is the number of pictures that the job still has after these.
  ProgressBar(std::string title, int64_t pictures, int64_t later = 0);

  /// Whether `update` would draw; it is cheap to ask.
  bool is_due() const;
  void update(int64_t done, const std::string& note = "");
  void finish(const std::string& note = "");

 private:
  void draw(int64_t done, const std::string& note, bool stays);

  std::string title_;
  int64_t pictures_;
  int64_t later_;
  bool on_terminal_;
  Stopwatch since_start_;
  Stopwatch since_drawn_;
};

}  // namespace rankfold
