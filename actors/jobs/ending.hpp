#pragma once

#include "api/runtime.hpp"
#include "jobs/leases.hpp"

namespace millrace {

/// With the write lock, in a savepoint: ends an attempt, and applies `writes` if that completes its
/// job. Returns nothing if the lease has ended.
inline std::optional<job_state> end_attempt(runtime& store, job_lease lease,
                                            const jobs::outcome& how,
                                            std::span<const row_write> writes) {
  std::optional<job_state> state;
  store.jobs().edit([&](jobs::job_table& queue) { state = jobs::settle(queue, lease, how); });
  if (state == job_state::done)
    for (const auto& write : writes) store.writes().held().apply(write);
  return state;
}

}  // namespace millrace
