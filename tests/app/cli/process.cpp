#include "tests/app/cli/process.hpp"

#include <array>
#include <csignal>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>

#include <fcntl.h>
#include <linux/capability.h>
#include <pty.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace millrace::test {
namespace {

int checked(int result) {
  if (result < 0) throw std::system_error{errno, std::generic_category()};
  return result;
}

// The reading end, then the writing end.
std::array<int, 2> open_channel(bool terminal) {
  std::array<int, 2> ends{};
  checked(terminal ? openpty(ends.data(), &ends[1], nullptr, nullptr, nullptr) : pipe(ends.data()));
  for (const int end : ends) checked(fcntl(end, F_SETFD, FD_CLOEXEC));
  return ends;
}

}  // namespace

json::value finished_process::items() const {
  json::array items;
  std::istringstream lines{out};
  for (std::string line; std::getline(lines, line);) items.push_back(parse_json(line));
  return items;
}

process::process(arguments command, const std::filesystem::path& folder, process_options options) {
  std::signal(SIGPIPE, SIG_IGN);
  std::vector<char*> argv(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) argv[i] = command[i].data();
  const auto in = open_channel(false);
  const auto out = open_channel(options.terminal);
  const int err = options.terminal ? out[1] : fileno(errors_.get());

  id_ = checked(fork());
  if (id_ == 0) {
    std::signal(SIGPIPE, SIG_DFL);
    if (options.obeys_permissions) prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE);
    dup2(in[0], STDIN_FILENO);
    dup2(out[1], STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    if (chdir(folder.c_str()) == 0) execvp(argv[0], argv.data());
    _exit(127);
  }
  close(in[0]);
  close(out[1]);
  input_ = in[1];
  output_ = out[0];
}

process::~process() {
  close_input();
  close_output();
  if (id_ == 0) return;
  kill();
  waitpid(id_, nullptr, 0);
}

bool process::send(std::string_view text) const {
  while (!text.empty()) {
    const auto written = write(input_, text.data(), text.size());
    if (written < 0) return false;
    text.remove_prefix(written);
  }
  return true;
}

void process::close_input() {
  if (input_ >= 0) close(std::exchange(input_, -1));
}

void process::close_output() {
  if (output_ >= 0) close(std::exchange(output_, -1));
}

std::optional<std::string> process::read_line() {
  while (unread_.find('\n') == std::string::npos)
    if (!read_more()) return std::nullopt;
  auto line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

void process::kill(int signal) const {
  if (id_ != 0) ::kill(id_, signal);
}

finished_process process::wait() {
  while (read_more()) continue;
  int status = 0;
  rusage usage{};
  checked(wait4(std::exchange(id_, 0), &status, 0, &usage));
  finished_process done{.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                        .out = std::move(unread_),
                        .peak_kib = usage.ru_maxrss};
  done.err.resize(checked(static_cast<int>(lseek(fileno(errors_.get()), 0, SEEK_END))));
  checked(static_cast<int>(pread(fileno(errors_.get()), done.err.data(), done.err.size(), 0)));
  return done;
}

finished_process process::finish(std::string_view input) {
  const std::jthread writer{[&] {
    send(input);
    close_input();
  }};
  return wait();
}

bool process::read_more() {
  std::array<char, 16384> piece;
  const auto size = output_ < 0 ? 0 : read(output_, piece.data(), piece.size());
  if (size > 0) unread_.append(piece.data(), size);
  return size > 0;
}

}  // namespace millrace::test
