#pragma once

#include <map>
#include <mutex>

#include "engine/storage/change_log.hpp"

namespace millrace {

/// Finds the first change to some collections after a position. It remembers how far it has looked,
/// so that other collections' changes are read only once. Callable from any thread.
class change_finder {
public:
  /// The time of that change, if there is one. The caller holds a snapshot. The result is cached
  /// only if all of that snapshot `is_committed`.
  std::optional<timestamp> find(sqlite::connection& db, const std::vector<std::string>& collections,
                                log_position after, bool is_committed);

private:
  // A range of the log that has no change to the collections.
  struct scanned_range {
    log_position after = 0;
    log_position through = 0;
    std::optional<timestamp> found;  // The time of the next change, if it is to one of them.
  };

  std::mutex mutex_;
  std::map<std::vector<std::string>, scanned_range> scanned_;
};

}  // namespace millrace
