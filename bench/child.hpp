#pragma once

#include <array>
#include <csignal>
#include <string>
#include <vector>

#include <sys/prctl.h>
#include <unistd.h>

#include "bench/harness.hpp"

namespace millrace::bench {

/// A server that a workload runs beside itself. It dies with the workload's process.
struct child {
  /// Waits until it prints `announcement`, which its port must follow.
  child(std::vector<std::string> command, std::string_view announcement) {
    std::vector<char*> words(command.size() + 1);
    std::ranges::transform(command, words.begin(), [](auto& word) { return word.data(); });
    std::array<int, 2> ends{};
    verify(pipe(ends.data()) == 0, "a pipe can be made");
    id = fork();
    if (id == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(ends[1], STDOUT_FILENO);
      dup2(ends[1], STDERR_FILENO);
      execvp(words[0], words.data());
      _exit(1);
    }
    close(ends[1]);
    std::string printed;
    for (char next = 0; next != '\n' || printed.find(announcement) == std::string::npos;
         printed += next)
      verify(read(ends[0], &next, 1) == 1, command[0] + " starts");
    port = static_cast<std::uint16_t>(std::stoi(printed.substr(printed.rfind(':') + 1)));
  }

  pid_t id = 0;
  std::uint16_t port = 0;
};

}  // namespace millrace::bench
