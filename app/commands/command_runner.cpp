#include "app/commands/command_runner.hpp"

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "config/files.hpp"
#include "engine/on_exit.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

using namespace std::chrono_literals;
using steady_clock = std::chrono::steady_clock;

constexpr auto time_to_die = 1s;
constexpr std::chrono::milliseconds longest_nap{50};
constexpr std::size_t kept_error_bytes = 1000;

// One pipe to or from the child. Our end never blocks.
class channel {
public:
  explicit channel(bool to_child) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw file_error("create", "a pipe");
    ours_ = ends[to_child ? 1 : 0];
    theirs_ = ends[to_child ? 0 : 1];
    fcntl(ours_, F_SETFL, O_NONBLOCK);
  }
  channel(const channel&) = delete;
  channel& operator=(const channel&) = delete;
  ~channel() { shut(ours_), shut(theirs_); }

  int ours() const { return ours_; }
  int theirs() const { return theirs_; }
  void handed_over() { shut(theirs_); }

  // A child need not read its input, so a broken pipe is no failure.
  void send(std::string_view& rest) {
    if (ours_ < 0) return;
    const auto sent = write(ours_, rest.data(), rest.size());
    if (sent > 0) rest.remove_prefix(sent);
    if (rest.empty() || (sent < 0 && errno != EAGAIN && errno != EINTR)) shut(ours_);
  }

  std::string receive() {
    if (ours_ < 0) return {};
    std::string bytes(std::size_t{64} << 10, '\0');
    const auto size = read(ours_, bytes.data(), bytes.size());
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) shut(ours_);
    bytes.resize(std::max<ssize_t>(size, 0));
    return bytes;
  }

private:
  static void shut(int& end) {
    if (end >= 0) close(std::exchange(end, -1));
  }

  int ours_ = -1;
  int theirs_ = -1;
};

std::vector<std::string> environment_with(const std::vector<std::string>& variables) {
  auto all = variables;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string_view name{*next, std::strcspn(*next, "=") + 1};
    if (std::ranges::none_of(variables, [&](const auto& own) { return own.starts_with(name); }))
      all.emplace_back(*next);
  }
  return all;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

class child {
public:
  child(const external_command& command, std::string_view input,
        const std::vector<std::string>& variables)
      : unsent_{input} {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    const on_exit free_files{[&] { posix_spawn_file_actions_destroy(&files); }};
    posix_spawn_file_actions_adddup2(&files, in_.theirs(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, out_.theirs(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, err_.theirs(), STDERR_FILENO);
    if (!command.folder.empty())
      posix_spawn_file_actions_addchdir_np(&files, command.folder.c_str());
    spawn(command.arguments, environment_with(variables), files);
    for (auto* pipe : {&in_, &out_, &err_}) pipe->handed_over();
  }
  child(const child&) = delete;
  child& operator=(const child&) = delete;
  ~child() {
    kill(-id_, SIGKILL);
    kill(id_, SIGKILL);  // In case it has left its group.
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  // Moves bytes until it exits or `enough`. It stays unreaped, so its group's id is not reused.
  bool exits_before(const std::function<bool()>& enough) {
    for (auto nap = 1ms; !has_exited();) {
      if (enough()) return false;
      nap = exchange_bytes(nap) ? 1ms : std::min(2 * nap, longest_nap);
    }
    kill(-id_, SIGKILL);
    while (!enough() && exchange_bytes(0ms)) {
    }
    return true;
  }

  void terminate() {
    kill(-id_, SIGTERM);
    exits_before([end = steady_clock::now() + time_to_die] { return steady_clock::now() >= end; });
  }

  bool overflowed() const { return output_.size() > max_document_bytes; }
  std::string take_output() { return std::move(output_); }

  std::optional<int> exit_status() const {
    return end_.si_code == CLD_EXITED ? std::optional{end_.si_status} : std::nullopt;
  }

  std::optional<std::string> exit_failure() const {
    if (end_.si_code != CLD_EXITED) return fmt::format("was killed by signal {}", end_.si_status);
    if (end_.si_status != 0) return fmt::format("exited with status {}", end_.si_status);
    return std::nullopt;
  }

  std::string last_words() const {
    const auto end = errors_.find_last_not_of(" \t\r\n");
    return end == std::string::npos ? "" : ": " + valid_utf8(errors_.substr(0, end + 1));
  }

private:
  void spawn(std::vector<std::string> arguments, std::vector<std::string> variables,
             const posix_spawn_file_actions_t& files) {
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    const on_exit free_attributes{[&] { posix_spawnattr_destroy(&attributes); }};
    sigset_t signals;  // The child inherits nothing that this process blocks or ignores.
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(
        &attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    errno = posix_spawnp(&id_, arguments.at(0).c_str(), &files, &attributes,
                         pointers_to(arguments).data(), pointers_to(variables).data());
    if (errno != 0) throw file_error("run", arguments[0]);
  }

  bool has_exited() {
    if (waitid(P_PID, id_, &end_, WEXITED | WNOHANG | WNOWAIT) != 0)
      throw file_error("wait for", "a command");
    return end_.si_pid != 0;
  }

  bool exchange_bytes(std::chrono::milliseconds patience) {
    std::array<pollfd, 3> ends{
        {{in_.ours(), POLLOUT, 0}, {out_.ours(), POLLIN, 0}, {err_.ours(), POLLIN, 0}}};
    if (poll(ends.data(), ends.size(), static_cast<int>(patience.count())) <= 0) return false;
    in_.send(unsent_);
    if (const auto printed = out_.receive(); !overflowed()) output_ += printed;
    const auto said = err_.receive();
    std::fwrite(said.data(), 1, said.size(), stderr);
    errors_ += said;
    errors_.erase(0, errors_.size() - std::min(errors_.size(), kept_error_bytes));
    return true;
  }

  channel in_{true};
  channel out_{false};
  channel err_{false};
  std::string_view unsent_;
  std::string output_;
  std::string errors_;
  pid_t id_ = 0;
  siginfo_t end_{};
};

}  // namespace

bool is_shortage(const error& failure) {
  return std::ranges::any_of(std::array{EMFILE, ENFILE, EAGAIN, ENOMEM}, [&](int cause) {
    return failure.details().cause == std::generic_category().message(cause);
  });
}

command_outcome command_runner::run(std::string_view input, const std::stop_token& cancel,
                                    const std::vector<std::string>& variables) const {
  child running{command_, input, variables};
  const auto start = steady_clock::now();
  const auto is_late = [&] {
    return command_.timeout && steady_clock::now() - start >= *command_.timeout;
  };
  const auto enough = [&] { return running.overflowed() || is_late() || cancel.stop_requested(); };
  // Having had enough, it may have left some output unread.
  const bool finished = running.exits_before(enough) && !enough();

  command_outcome outcome;
  if (finished) {
    outcome.failure = running.exit_failure();
    outcome.status = running.exit_status();
  } else if (running.overflowed()) {
    outcome.failure = fmt::format("printed more than {} MiB", max_document_bytes >> 20);
  } else if (is_late()) {
    outcome.failure = fmt::format("timed out after {} ms", command_.timeout->count());
  } else {
    outcome = {.failure = "was cancelled", .cancelled = true};
  }
  if (!finished) running.terminate();
  if (outcome.failure)
    outcome.failure =
        fmt::format("{} {}{}", command_.arguments[0], *outcome.failure, running.last_words());
  outcome.output = running.take_output();
  return outcome;
}

}  // namespace millrace::app
