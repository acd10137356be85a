#include "app/commands/command_runner.hpp"

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <set>

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "app/commands/process_group_guard.hpp"
#include "app/commands/stop_latch.hpp"
#include "config/files.hpp"
#include "engine/on_exit.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

using namespace std::chrono_literals;
using steady_clock = std::chrono::steady_clock;

constexpr auto kill_grace = 1s;
constexpr std::chrono::milliseconds longest_poll{50};
constexpr std::size_t kept_error_bytes = 1000;
constexpr int give_up_status = 100;
constexpr std::chrono::milliseconds default_deferral = 1s;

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
  ~channel() {
    shut(ours_);
    shut(theirs_);
  }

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

std::vector<std::string> environment_for(const external_command& command,
                                         const std::vector<std::string>& variables) {
  std::set<std::string_view> withheld{command.secret_variables.begin(),
                                      command.secret_variables.end()};
  const auto name_of = [](std::string_view variable) {
    return variable.substr(0, variable.find('='));
  };
  for (const auto& own : variables) withheld.insert(name_of(own));
  auto all = variables;
  for (char** next = environ; *next != nullptr; ++next)
    if (const auto name = name_of(*next);
        !withheld.contains(name) && !name.starts_with("MILLRACE_TOKEN"))
      all.emplace_back(*next);
  return all;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// Signals every process group in the session, which takes a scan of /proc. This reaches children
// that made a group of their own, as coreutils `timeout` does.
void signal_session(pid_t session, int signal) {
  std::set<pid_t> groups{session};
  std::error_code ignored;
  for (std::filesystem::directory_iterator next{"/proc", ignored}; next != end(next);
       next.increment(ignored)) {
    const auto id = static_cast<pid_t>(std::strtol(next->path().filename().c_str(), nullptr, 10));
    if (id > 0 && getsid(id) == session) groups.insert(getpgid(id));
  }
  for (const auto group : groups)
    if (group > 1) kill(-group, signal);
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
    // Libraries open sockets without close-on-exec, and so may whatever started this process.
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    if (!command.folder.empty())
      posix_spawn_file_actions_addchdir_np(&files, command.folder.c_str());
    spawn(command.arguments, environment_for(command, variables), files);
    group_guard_.attach(id_);
    for (auto* pipe : {&in_, &out_, &err_}) pipe->handed_over();
  }
  child(const child&) = delete;
  child& operator=(const child&) = delete;
  ~child() {
    kill(-id_, SIGKILL);
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  // Exchanges bytes with the child until it exits, or until `enough` is true. The child is left
  // unreaped, so that its group's id is not reused.
  bool exits_before(const std::function<bool()>& enough) {
    for (auto poll_interval = 1ms; !has_exited();) {
      if (enough()) return false;
      poll_interval =
          exchange_bytes(poll_interval) ? 1ms : std::min(2 * poll_interval, longest_poll);
    }
    kill(-id_, SIGKILL);
    while (!enough() && exchange_bytes(0ms)) {
    }
    return true;
  }

  void terminate() {
    signal_session(id_, SIGTERM);
    exits_before([end = steady_clock::now() + kill_grace] { return steady_clock::now() >= end; });
    signal_session(id_, SIGKILL);
  }

  bool overflowed() const { return output_.size() > max_document_bytes; }
  std::string take_output() { return std::move(output_); }

  std::optional<int> exit_status() const {
    return end_.si_code == CLD_EXITED ? std::optional{end_.si_status} : std::nullopt;
  }

  // A shell, and many runtimes, report a signal as an exit with 128 more than its number.
  bool ended_by_stop_signal() const {
    const int number = end_.si_code == CLD_EXITED ? end_.si_status - 128 : end_.si_status;
    return number == SIGTERM || number == SIGINT;
  }

  std::optional<std::string> exit_failure() const {
    if (end_.si_code != CLD_EXITED) return fmt::format("was killed by signal {}", end_.si_status);
    if (end_.si_status != 0) return fmt::format("exited with status {}", end_.si_status);
    return std::nullopt;
  }

  std::string stderr_tail() const {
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
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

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

  process_group_guard group_guard_;
  channel in_{true};
  channel out_{false};
  channel err_{false};
  std::string_view unsent_;
  std::string output_;
  std::string errors_;
  pid_t id_ = 0;
  siginfo_t end_{};
};

// A signal to a whole process group or service may reach the command before this process. So after
// a failure, this waits a moment to see whether a stop was the cause.
bool failed_by_stop(const child& ended, const std::stop_token& stopping) {
  pause(ended.ended_by_stop_signal() ? 1000ms : 50ms, stopping);
  return stopping.stop_requested();
}

std::chrono::milliseconds deferral_in(std::string_view printed) {
  const auto answer = response_in(printed);
  const auto* delay =
      answer && answer->is_object() ? answer->get_object().if_contains("delayMs") : nullptr;
  if (delay == nullptr || !delay->is_number()) return default_deferral;
  return std::chrono::milliseconds{static_cast<std::int64_t>(
      std::clamp(delay->to_number<double>(), 0.0, static_cast<double>(longest_span.count())))};
}

}  // namespace

std::optional<json::value> response_in(std::string_view printed) {
  printed = printed.substr(0, printed.find_last_not_of(" \t\r\n") + 1);
  for (const auto text : {printed, printed.substr(printed.rfind('\n') + 1)}) try {
      return parse_json(text);
    } catch (const error&) {
      continue;
    }
  return std::nullopt;
}

bool is_resource_shortage(const error& failure) {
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
  // If `enough` is true by now, some of the output may be unread.
  const bool finished = running.exits_before(enough) && !enough();

  using enum command_outcome::verdict;
  command_outcome outcome{.how = failed};
  if (running.overflowed()) {
    outcome.reason = fmt::format("printed more than {} MiB", max_document_bytes >> 20);
  } else if (!finished && is_late()) {
    outcome.reason = fmt::format("timed out after {} ms", command_.timeout->count());
  } else if (!finished) {
    outcome.how = interrupted;
  } else if (const auto failure = running.exit_failure()) {
    outcome.reason = *failure;
    if (running.exit_status() == give_up_status)
      outcome.how = gave_up;
    else if (running.exit_status() == EX_TEMPFAIL)
      outcome.how = deferred;
    else if (failed_by_stop(running, stopping_))
      outcome.how = interrupted;
  } else {
    outcome.how = succeeded;
  }
  if (!finished) running.terminate();
  if (!outcome.reason.empty())
    outcome.reason =
        fmt::format("{} {}{}", command_.arguments[0], outcome.reason, running.stderr_tail());
  outcome.output = running.take_output();
  if (outcome.how == deferred) outcome.delay = deferral_in(outcome.output);
  return outcome;
}

}  // namespace millrace::app
