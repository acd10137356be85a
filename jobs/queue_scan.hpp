#pragma once

#include "jobs/kinds.hpp"

namespace millrace::jobs {

/// What the queue needs at one moment.
struct queue_scan {
  struct scanned_kind {
    kind_row row;
    bool has_work = false;  ///< A claim could find a job.
  };

  std::vector<scanned_kind> kinds;
  std::vector<std::string> need_upkeep;  ///< Kinds with a tick to enqueue or jobs to prune.
  std::optional<timestamp> next_due;     ///< When more falls due, if the queue does not change.
};

/// It only reads, so that idle processes do not queue for the write lock.
queue_scan scan_queue(sqlite::connection& db, timestamp now);

}  // namespace millrace::jobs
