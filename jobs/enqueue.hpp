#pragma once

#include "jobs/job_table.hpp"

namespace millrace::jobs {

/// An `op::enqueue` that has been checked and encoded, on its caller's thread.
struct new_job {
  /// Throws MR2003 for a bad option, and MR2001 or MR2002 for a bad payload.
  explicit new_job(const op::enqueue& from, int depth = 0);

  /// Roughly the memory that it holds.
  std::size_t bytes() const;

  op::enqueue options;  ///< Without `payload` and `needs`.
  std::string payload;
  std::vector<new_job> needs;
};

/// Returns the job's id, or that of the job which has its unique key. Throws MR2021 for a parent
/// that does not exist.
job_id enqueue(job_table& queue, const new_job& job);

}  // namespace millrace::jobs
