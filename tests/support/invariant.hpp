#pragma once

#include <array>
#include <csignal>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/support.hpp"

namespace millrace::test {

/// Whether `action` stops the process at an INVARIANT. It runs in a forked child, so the caller
/// must have no other thread at work, and sees none of its effects on memory.
inline bool breaks_invariant(const std::function<void()>& action) {
  std::array<int, 2> errors{};
  REQUIRE(pipe(errors.data()) == 0);
  const auto child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGABRT, SIG_DFL);  // Catch2's handler would report a failed test.
    dup2(errors[1], STDERR_FILENO);
    try {
      action();
    } catch (...) {
      _exit(1);
    }
    _exit(0);
  }
  close(errors[1]);
  std::array<char, 512> message{};
  const auto length = read(errors[0], message.data(), message.size() - 1);
  int status = 0;
  waitpid(child, &status, 0);
  close(errors[0]);
  return WIFSIGNALED(status) && length > 0 &&
         std::string_view{message.data()}.starts_with("millrace: broken invariant");
}

}  // namespace millrace::test
