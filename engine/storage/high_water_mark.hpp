#pragma once

#include <optional>
#include <string>
#include <string_view>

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

  explicit high_water_mark(std::string database) : database_{std::move(database)} {}
  high_water_mark(const high_water_mark&) = delete;
  high_water_mark& operator=(const high_water_mark&) = delete;
  ~high_water_mark();

  /// Nothing if there is no mark yet. Throws JD2005.
  std::optional<reading> read();

  /// Durably starts the mark anew. Callers hold the write lock. Throws JD2005.
  void reset(std::string_view identity, log_position position);

  /// Follows a commit. It is not synced: a mark that is a little low only promises less.
  void raise(log_position position) const noexcept;

private:
  std::string fingerprint() const;
  [[noreturn]] void fail() const;

  std::string database_;
  int file_ = -1;
};

}  // namespace millrace
