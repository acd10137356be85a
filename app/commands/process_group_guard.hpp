#pragma once

#include <array>

#include <sys/types.h>

namespace millrace::app {

/// Has the kernel kill a process group when this object or this process ends, even by SIGKILL.
///
/// It is a pipe that nobody writes to. Each end asks for SIGKILL to be sent to the group, in place
/// of SIGIO, when the other is closed. PR_SET_PDEATHSIG would miss the command's own children, and
/// a supervising process could itself be killed.
class process_group_guard {
public:
  /// Throws MR2004.
  process_group_guard();
  process_group_guard(const process_group_guard&) = delete;
  process_group_guard& operator=(const process_group_guard&) = delete;
  ~process_group_guard();

  void attach(pid_t group) const;

private:
  std::array<int, 2> ends_{};
};

}  // namespace millrace::app
