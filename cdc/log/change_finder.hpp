#pragma once

#include <map>
#include <mutex>

#include "engine/storage/change_log.hpp"

namespace millrace {

/// Finds the first change to some collections after a position. It remembers how far it has looked,
/// so that other collections' changes are read only once. Callable from any thread.
class change_finder {
public:
  /// The time of that change, if there is one. The caller holds a snapshot, and says whether all
  /// that it shows `is_committed`.
  std::optional<timestamp> find(sqlite::connection& db, const std::vector<std::string>& collections,
                                log_position after, bool is_committed);

private:
  // A stretch of the log with no such change.
  struct gap {
    log_position after = 0;
    log_position through = 0;
    std::optional<timestamp> ended;  // The time of the change that follows, if that is one.
  };

  std::mutex mutex_;
  std::map<std::vector<std::string>, gap> gaps_;
};

}  // namespace millrace
