#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

namespace millrace {

/// Wakes the other processes that have a database open: a counter in a shared file, and a futex.
/// Polling as quickly would keep an idle process busy.
class bell {
public:
  /// Null if the file beside `database` cannot be shared.
  static std::unique_ptr<bell> open(const std::string& database);

  explicit bell(std::uint32_t* shared) : shared_{shared} {}
  bell(const bell&) = delete;
  bell& operator=(const bell&) = delete;
  ~bell();

  void ring();
  /// For one thread: waits until another has rung, and returns false once it is silenced.
  bool wait();
  void silence();

private:
  std::uint32_t* shared_;
  std::atomic<std::uint32_t> own_rings_ = 0;
  std::uint32_t heard_ = 0;
  std::atomic<bool> silenced_ = false;
};

}  // namespace millrace
