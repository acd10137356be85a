#include "jobs/queue_scan.hpp"

#include "jobs/leases.hpp"
#include "jobs/upkeep.hpp"

namespace millrace::jobs {

queue_scan scan_queue(sqlite::connection& db, timestamp now) {
  queue_scan scan;
  for (auto& kind : all_kinds(db)) {
    const auto upkeep = next_upkeep(db, kind, now);
    const auto work = next_chance(db, kind, now);
    for (const auto time : {upkeep, work})
      if (time > now) scan.next_due = earlier(scan.next_due, time);
    if (upkeep && *upkeep <= now) scan.need_upkeep.push_back(kind.name);
    scan.kinds.push_back({std::move(kind), work && *work <= now});
  }
  return scan;
}

}  // namespace millrace::jobs
