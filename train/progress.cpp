#include "train/progress.h"

#include <unistd.h>

#include <cmath>

namespace rankfold {

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

ProgressBar::ProgressBar(std::string title, int64_t pictures, int64_t later)
    : title_(std::move(title)),
      pictures_(pictures),
      later_(later),
      on_terminal_(isatty(STDERR_FILENO) != 0) {}

bool ProgressBar::is_due() const { return since_drawn_.seconds() > (on_terminal_ ? 0.1 : 60); }

void ProgressBar::update(int64_t done, const std::string& note) {
  if (done > 0 && is_due()) draw(done, note, !on_terminal_);
}

void ProgressBar::finish(const std::string& note) { draw(pictures_, note, true); }

void ProgressBar::draw(int64_t done, const std::string& note, bool stays) {
  constexpr int64_t kWidth = 10;
  const double speed = static_cast<double>(done) / since_start_.seconds();
  const std::string line = fmt::format(
      "{} [{:<{}}] {:.1f} img/s, {} left  {}", title_, std::string(done * kWidth / pictures_, '#'),
      kWidth, speed, format_duration(static_cast<double>(pictures_ - done + later_) / speed), note);
  fmt::print(stderr, "{}{}{}", on_terminal_ ? "\r\x1b[K" : "", line, stays ? "\n" : "");
  since_drawn_ = {};
}

}  // namespace rankfold
