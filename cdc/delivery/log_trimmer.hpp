#pragma once

#include "engine/storage/writer.hpp"

namespace millrace {

/// Removes the changes that are past the log's retention and that every consumer and view has
/// taken. It works inside commits that append to the log, and removes more than they add.
class log_trimmer {
public:
  explicit log_trimmer(log_retention retention) : retention_{retention} {}

  /// Just before a commit. Returns `new_warnings` if it tried to trim.
  std::vector<std::string> trim_if_due(writer& out);

  /// A sentence for each consumer that is abandoned or cut off, unless the last call gave it too.
  std::vector<std::string> new_warnings(sqlite::connection& db, timestamp now);

private:
  bool is_due(timestamp now, std::uint64_t log_bytes) const;

  log_retention retention_;
  timestamp trimmed_at_;
  std::uint64_t log_bytes_then_ = 0;
  bool is_unfinished_ = true;
  std::vector<std::string> warned_;
};

}  // namespace millrace
