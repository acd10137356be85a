#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace millrace::app {

/// One line on standard error, if that is a terminal and the work lasts long enough to need it.
class progress_bar {
public:
  progress_bar();
  progress_bar(const progress_bar&) = delete;
  progress_bar& operator=(const progress_bar&) = delete;
  /// Erases the line.
  ~progress_bar();

  void show(std::uint64_t documents, std::optional<double> fraction);

private:
  bool on_terminal_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point due_;
};

}  // namespace millrace::app
