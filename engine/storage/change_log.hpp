#pragma once

#include <vector>

#include "engine/storage/log_format.hpp"
#include "engine/storage/sqlite/connection.hpp"
#include "millrace/options.hpp"

namespace millrace {

/// The size that chunks are written in and read in.
inline constexpr std::size_t log_chunk_bytes = std::size_t{1} << 20;

/// Where the log ends.
struct log_end {
  log_position position = 0;
  std::uint64_t bytes = 0;  ///< The total size of the chunks so far, trimmed ones included.
};

/// The part of the log that follows some position.
struct log_backlog {
  timestamp since;
  std::uint64_t bytes = 0;
};

/// The log's table. Its chunks cover every position from the trim point to the head, once each.
/// Callers hold a transaction or a snapshot.
class change_log {
public:
  explicit change_log(sqlite::connection& db) : db_{db} {}

  log_end end();
  log_position head() { return end().position; }

  /// The position of the last change that has been trimmed away.
  log_position trimmed();

  /// How many changes follow `position`. A gap has none.
  std::uint64_t count_after(log_position position);

  /// Whether `position` is inside a gap, and so belongs to a history that the file has lost.
  bool is_lost(log_position position);

  /// Nothing if `position` is the head.
  std::optional<log_backlog> backlog_after(log_position position);

  /// About `log_chunk_bytes` of chunks, from the one that holds `after + 1`. There are none if
  /// `after` is the head. Throws MR2009 if that change has been trimmed.
  std::vector<chunk_ptr> read(log_position after);

  /// Calls `visit` with each record that follows `after`, until it returns false.
  template <class Visitor>
  void scan(log_position after, Visitor visit) {
    for (auto chunks = read(after); !chunks.empty(); chunks = read(chunks.back()->last))
      for (const auto& chunk : chunks)
        for (record_reader reader{*chunk}; const auto* record = reader.next();)
          if (record->position > after && !visit(*record)) return;
  }

  /// Appends a chunk, which must start just after the head. Returns the new end.
  log_end append(const log_chunk& chunk);

  /// Appends a gap that ends at `position`, which must be past the head.
  void skip_to(log_position position, timestamp now);

  /// Removes up to `max_bytes` of the oldest chunks that `keep` does not cover, and none past
  /// `limit`, which must not be past the head or any checkpoint. Returns whether more may be due.
  bool trim(const log_retention& keep, timestamp now, log_position limit, std::uint64_t max_bytes);

private:
  /// The first and last position of each gap.
  std::vector<std::pair<log_position, log_position>> gaps();

  sqlite::connection& db_;
};

}  // namespace millrace
