// The library reports failures by throwing; only `main` turns them into an exit status.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace rankfold {

/// A fault in what the user gave: a setting, a data set or a file. Tools exit with status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void reject_input(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void require_input(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) reject_input(message, std::forward<Args>(args)...);
}

/// Checks a caller's use of the library.
template <class... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) throw std::invalid_argument(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace rankfold
