#include "app/commands/process_group_guard.hpp"

#include <csignal>

#include <fcntl.h>
#include <unistd.h>

#include "config/files.hpp"

namespace millrace::app {

process_group_guard::process_group_guard() {
  if (pipe2(ends_.data(), O_CLOEXEC) != 0) throw file_error("create", "a pipe");
  for (const int end : ends_) {
    fcntl(end, F_SETSIG, SIGKILL);
    fcntl(end, F_SETFL, O_ASYNC);
  }
}

process_group_guard::~process_group_guard() {
  for (const int end : ends_) close(end);
}

// The kernel holds the group itself and not its number, so it cannot mistake a later one for it.
void process_group_guard::attach(pid_t group) const {
  for (const int end : ends_) fcntl(end, F_SETOWN, -group);
}

}  // namespace millrace::app
