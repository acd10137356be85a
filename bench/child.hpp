#pragma once

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <string>
#include <vector>

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/harness.hpp"

namespace millrace::bench {

/// The number after `label` in a process's /proc status.
inline std::size_t status_figure(pid_t process, std::string_view label) {
  std::ifstream status{"/proc/" + std::to_string(process) + "/status"};
  std::size_t figure = 0;
  for (std::string word; status >> word && word != label;) continue;
  status >> figure;
  return figure;
}

/// A program that a workload runs beside itself. It dies with the workload.
struct child {
  explicit child(std::vector<std::string> command, bool shows_errors = false) {
    std::vector<char*> words(command.size() + 1);
    std::ranges::transform(command, words.begin(), [](auto& word) { return word.data(); });
    std::array<int, 2> ends{};
    verify(pipe(ends.data()) == 0, "a pipe can be made");
    id = fork();
    if (id == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(ends[1], STDOUT_FILENO);
      if (!shows_errors) dup2(ends[1], STDERR_FILENO);
      execvp(words[0], words.data());
      _exit(1);
    }
    close(ends[1]);
    output = ends[0];
  }

  /// Waits until it prints `announcement`, on a line that ends with its port.
  std::uint16_t await_port(std::string_view announcement) {
    std::string printed;
    for (char next = 0; next != '\n' || printed.find(announcement) == std::string::npos;
         printed += next)
      verify(read(output, &next, 1) == 1, "a server starts");
    return port = static_cast<std::uint16_t>(std::stoi(printed.substr(printed.rfind(':') + 1)));
  }

  /// Reads all that it prints.
  std::size_t count_lines() const {
    std::vector<char> bytes(1 << 16);
    std::size_t lines = 0;
    for (ssize_t size = 0; (size = read(output, bytes.data(), bytes.size())) > 0;)
      lines += std::count(bytes.begin(), bytes.begin() + size, '\n');
    close(output);
    return lines;
  }

  /// Waits for it to succeed, and returns its peak memory in MB.
  long wait() const {
    int status = 1;
    rusage usage{};
    wait4(id, &status, 0, &usage);
    verify(status == 0, "the program succeeds");
    return usage.ru_maxrss / 1024;
  }

  pid_t id = 0;
  int output = -1;
  std::uint16_t port = 0;
};

}  // namespace millrace::bench
