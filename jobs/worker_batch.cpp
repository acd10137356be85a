#include "jobs/worker_batch.hpp"

#include <map>

namespace millrace::jobs {
namespace {

// Jobs that are done with the same result can share a statement.
void store_outcomes(job_table& queue, kind_row& kind, const attempt_list& ended) {
  std::map<std::optional<std::string>, std::vector<job_lease>> done_by_result;
  for (const auto& one : ended) {
    if (!one->writes.empty()) continue;
    if (one->end.how == outcome::done)
      done_by_result[one->end.text].push_back(one->lease());
    else
      settle(queue, one->lease(), one->end);
  }
  for (auto& [result, leases] : done_by_result) complete(queue, kind, std::move(leases), result);
}

}  // namespace

void apply_batch(job_table& queue, kind_row& kind, worker_batch& batch, quarantine& suspects) {
  store_outcomes(queue, kind, batch.ended);
  for (const auto& [one, progress] : batch.heartbeats)
    if (renew(queue, one->lease(), progress) != renewal::renewed) batch.revoked.push_back(one);
  batch.granted = claim(queue, kind, batch.max_claims, &suspects);
  batch.lease_time = kind.rules.lease;
  if (batch.granted.size() == batch.max_claims) return;
  const auto next = next_chance(queue.db(), kind, queue.now());
  if (next > queue.now()) batch.next_chance = next;
}

}  // namespace millrace::jobs
