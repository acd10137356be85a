#pragma once

#include <optional>
#include <vector>

#include "engine/storage/change_log.hpp"

namespace millrace {

/// The changes of the open commit, on their way to the log. SQLite tells no hook about ROLLBACK TO,
/// so this keeps savepoints of its own.
class log_buffer {
public:
  /// Empties the buffer, for a commit at `time` that continues the log from `end`.
  void reset(log_end end, timestamp time);

  /// The position of the last change, buffered or not.
  log_position position() const { return state_.chunk_last; }
  /// The end of what has been written to the log.
  log_end written() const { return state_.written; }

  void add(const log_record& record);
  void end_transaction();

  void savepoint();
  void release();
  void rollback_to_savepoint();

  /// Once a chunk's worth has gathered, writes it, so that a commit of any size takes flat memory.
  void spill(change_log log);

  /// Writes all that is buffered, between transactions. Returns it, or null if there was nothing.
  chunk_ptr flush(change_log log);

private:
  struct state {
    log_end written;
    log_position chunk_last = 0;
    std::size_t last_record = 0;  // Where it starts in `bytes_`, or 0 if there is none.
  };
  struct mark {
    state before;
    std::size_t size;
    std::optional<std::string> spilled;  // Its part of `bytes_`, if a spill has taken that since.
  };

  state state_;
  timestamp time_;
  std::string bytes_;
  std::vector<mark> marks_;
};

}  // namespace millrace
