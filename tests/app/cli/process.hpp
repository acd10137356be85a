#pragma once

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

#include "millrace/json.hpp"

namespace millrace::test {

using arguments = std::vector<std::string>;

struct finished_process {
  int status = 0;  ///< As a shell gives it: 128 plus the signal, if one ended it.
  std::string out;
  std::string err;
  long peak_kib = 0;

  /// Each line of `out`, parsed.
  json::value items() const;
};

struct process_options {
  bool terminal = false;           ///< Standard output and error are one terminal.
  bool obeys_permissions = false;  ///< Even as root.
};

/// A child with pipes to its standard input and output. It is killed if it outlives this object.
class process {
public:
  process(arguments command, const std::filesystem::path& folder, process_options options = {});
  process(const process&) = delete;
  process& operator=(const process&) = delete;
  ~process();

  /// Returns false if the child has stopped reading. Another thread may call it.
  bool send(std::string_view text) const;
  void close_input();
  void close_output();

  /// Waits for a whole line. Returns nothing at the end of the output.
  std::optional<std::string> read_line();

  void kill(int signal = SIGKILL) const;

  /// Reads the rest of the output, and waits for the child. Its input stays open.
  finished_process wait();

  /// Sends all of `input`, closes it, and waits.
  finished_process finish(std::string_view input = {});

private:
  bool read_more();

  pid_t id_ = 0;
  int input_ = -1;
  int output_ = -1;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> errors_{std::tmpfile(), std::fclose};
  std::string unread_;
};

}  // namespace millrace::test
