#pragma once

#include "engine/catalog/catalog.hpp"
#include "engine/storage/change_log.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {

using positions = std::vector<log_position>;

inline timestamp at_second(int second) {
  return timestamp{std::chrono::seconds{second}};
}

/// The insert of the document `true`, which is one byte of JSONB.
inline log_record insert_into(std::string_view collection, std::string_view key = "k") {
  return {.collection = collection, .key = key, .new_image = "\x01"};
}

/// One transaction of `records`, whose positions start at `first`.
inline log_chunk chunk_of(log_position first, std::vector<log_record> records,
                          timestamp time = {}) {
  log_chunk chunk{first, first + records.size() - 1, time, empty_chunk_bytes()};
  records.back().ends_transaction = true;
  for (const auto& record : records) append_record(chunk.bytes, record);
  return chunk;
}

/// A database in memory that has only Millrace's own tables.
struct empty_file {
  sqlite::connection db{{}};
  change_log log{db};

  empty_file() { catalog{db}.install(); }

  log_end commit(std::vector<log_record> records, timestamp time = {}) {
    return log.append(chunk_of(log.head() + 1, std::move(records), time));
  }

  /// The position of each record that follows `after`.
  positions scanned(log_position after) {
    positions found;
    log.scan(after, [&](const log_record& record) {
      found.push_back(record.position);
      return true;
    });
    return found;
  }
};

}  // namespace millrace::test
