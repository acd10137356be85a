#include "actors/writes/lease_wait.hpp"

#include "cdc/delivery/consumer_table.hpp"
#include "engine/storage/writer.hpp"
#include "jobs/leases.hpp"

namespace millrace {

void pending_stall::add(timestamp start) {
  const std::lock_guard lock{mutex_};
  start_ = std::min(start, start_.value_or(start));
}

std::optional<timestamp> pending_stall::take() {
  const std::lock_guard lock{mutex_};
  return std::exchange(start_, std::nullopt);
}

bool lease_wait::end() {
  if (!began_) return false;
  const auto waited = floor<std::chrono::milliseconds>(clock_.steady_now() - *began_);
  began_.reset();
  if (waited < stall::shortest) return false;
  pending_->add(clock_.now() - waited);
  return true;
}

void lease_wait::extend_leases(writer& out) {
  end();
  const auto start = pending_->take();
  if (!start || out.db().read_only()) return;
  out.on_rollback([pending = pending_, start] { pending->add(*start); });
  const stall met{*start, clock_.now()};
  jobs::extend_leases(out.db(), met);
  for (const auto& name : consumer_table::names(out.db()))
    consumer_table{out.db(), name}.extend_leases(out.db(), met);
}

}  // namespace millrace
