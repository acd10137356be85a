#pragma once

#include <exception>
#include <functional>

#include "engine/storage/sqlite/connection.hpp"

namespace millrace::sqlite {

/// While this lives, the connection's statements call `interrupt` often, which stops them by
/// throwing.
class interruption {
public:
  interruption(connection& db, const std::function<void()>& interrupt);
  interruption(const interruption&) = delete;
  ~interruption();

  /// Runs `action`, and throws what stopped a statement from within, in place of SQLite's report.
  decltype(auto) guard(const auto& action) {
    try {
      return action();
    } catch (const sqlite::failure&) {
      if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
      throw;
    }
  }

  /// Where a function that SQLite calls leaves what it threw.
  std::exception_ptr failure;

private:
  static int poll(void* self) noexcept;

  connection& db_;
  const std::function<void()>& interrupt_;
};

}  // namespace millrace::sqlite
