#pragma once

#include <optional>
#include <vector>

#include "engine/storage/change_log.hpp"

namespace millrace {

/// The changes of the open commit, on their way to the log. SQLite has no hook for ROLLBACK TO, so
/// the buffer keeps savepoints of its own.
class log_buffer {
public:
  /// Empties the buffer, for a commit at `time` that continues the log from `end`.
  void reset(log_end end, timestamp time);

  /// The position of the last change, buffered or not.
  log_position position() const { return state_.position; }
  /// The end of what has been written to the log.
  log_end written() const { return state_.written; }

  void add(const log_record& record);
  void end_transaction();

  void savepoint();
  void release();
  void rollback_to_savepoint();

  /// Writes a chunk if the buffer holds a full one, so that a large commit takes bounded memory.
  void spill(change_log log);

  /// Writes all that is buffered as one chunk, and returns that, or null if the buffer was empty.
  /// No savepoint may be open.
  chunk_ptr flush(change_log log);

private:
  struct state {
    log_end written;
    log_position position = 0;
    std::size_t last_record = 0;  // The last record's offset in `bytes_`, or 0 if there is none.
  };
  struct saved_state {
    state before;
    std::size_t size;
    // What `bytes_` held at the savepoint, if a spill has written that out since.
    std::optional<std::string> spilled;
  };

  state state_;
  timestamp time_;
  std::string bytes_;
  std::vector<saved_state> savepoints_;
};

}  // namespace millrace
