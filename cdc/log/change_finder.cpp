#include "cdc/log/change_finder.hpp"

#include <algorithm>

namespace millrace {

std::optional<timestamp> change_finder::find(sqlite::connection& db,
                                             const std::vector<std::string>& collections,
                                             log_position after, bool is_committed) {
  std::unique_lock lock{mutex_};
  auto known = scanned_[collections];
  lock.unlock();
  if (after < known.after || after > known.through) known = {after, after};

  change_log log{db};
  if (log.head() <= known.through) return std::nullopt;
  if (known.found) return known.found;
  log.scan(known.through, [&](const log_record& record) {
    if (std::ranges::count(collections, record.collection) > 0)
      known.found = record.time;
    else
      known.through = record.position;
    return !known.found;
  });
  lock.lock();
  if (is_committed) scanned_[collections] = known;
  return known.found;
}

}  // namespace millrace
