#include <csignal>

#include "app/cli/commands.hpp"
#include "app/cli/terminal.hpp"

int main(int argc, char** argv) {
  using namespace millrace::app;
  // What a shell reports for a program that a closed pipe has killed.
  constexpr int cut_short_status = 128 + SIGPIPE;

  // These then arrive as errors from `write`, so the store is closed in good order.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // If the parent ignored it, commands would leave no status.
  try {
    session cli;
    return run_command_line(argc, argv, cli.global_options(), all_commands(cli));
  } catch (const output_closed& closed) {
    return closed.work_left ? cut_short_status : 0;
  } catch (const std::bad_alloc&) {
    report("MR2002: out of memory");
  } catch (const std::exception& failure) {
    report(failure.what());
  }
  return 1;
}
