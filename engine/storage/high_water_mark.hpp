#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "engine/file_system.hpp"
#include "millrace/operation.hpp"

namespace millrace {

/// Keeps the highest position that a store has given out, in the `-head` file beside it. Nothing
/// inside a database can show that it is an older copy of itself, but this does.
class high_water_mark {
public:
  struct reading {
    log_position position = 0;
    std::string identity;  ///< Of the store that it was kept for.
    bool is_copy = false;  ///< Then it may be as old as the database that was copied with it.
  };

  high_water_mark(file_system& files, std::string database)
      : files_{files}, database_{std::move(database)} {}

  /// Nothing if there is no mark yet. Throws JD2005.
  std::optional<reading> read();

  /// Durably starts the mark anew. Callers hold the write lock. Throws JD2005.
  void reset(std::string_view identity, log_position position);

  /// Follows a commit. It is not synced, and may fail: a low mark detects less, but is not wrong.
  void raise(log_position position) noexcept;

private:
  file_handle& file();
  std::string fingerprint() const;
  [[noreturn]] void fail(const std::system_error& cause) const;

  file_system& files_;
  std::string database_;
  std::unique_ptr<file_handle> file_;
};

}  // namespace millrace
