#include "cdc/delivery/delivery_machine.hpp"

#include <algorithm>

#include "engine/storage/times.hpp"

namespace millrace {
namespace {

using std::chrono::milliseconds;
using fate = verdict::fate;

bool is_settled(fate outcome) {
  return outcome == fate::done || outcome == fate::dead;
}

}  // namespace

void validate(const delivery_faults& faults) {
  for (const auto chance :
       {faults.duplicate, faults.drop_then_redeliver, faults.partial_batch_failure})
    if (std::isnan(chance) || chance < 0 || chance > 1)
      throw error{errc::bad_option, "a fault's probability must be from 0 to 1"};
  const auto [least, most] = faults.delay;
  if (least.count() < 0 || least > most || most > std::chrono::years{1})
    throw error{errc::bad_option, "a delay must have 0 <= min <= max <= 1 year"};
}

bool happens(double probability, std::mt19937_64& random) {
  return probability > 0 && static_cast<double>(random() >> 11) * 0x1p-53 < probability;
}

void delivery_machine::restart(const checkpoint& stored, std::size_t attempts) {
  pending_.clear();
  loaded_ = stored;
  stored_attempts_ = attempts;
  suspects_ = 0;
  retry_at_ = time::min();
}

void delivery_machine::append(record_range more, time now) {
  for (auto& next : more.records) {
    if (next.letter) next.before = loaded_;
    const auto attempts = next.letter ? 0 : std::exchange(stored_attempts_, 0);
    pending_.push_back({.source = std::move(next), .arrived = now, .attempts = attempts});
  }
  loaded_ = more.through.value_or(loaded_);
}

delivery_machine::time delivery_machine::due(const fault_plan& plan) {
  return std::max(retry_at_, due_of(pending_.front(), plan));
}

delivery_machine::time delivery_machine::due_of(entry& next, const fault_plan& plan) {
  if (next.due) return *next.due;
  const auto [least, most] = plan.faults.delay;
  milliseconds delay{0};
  if (most > delay && plan.fires(delivery_fault::delay, next.source.record.position()))
    delay = least + milliseconds{random_() % ((most - least).count() + 1)};
  return next.due.emplace(next.arrived + delay);
}

bool delivery_machine::draws(delivery_fault fault, double probability, const entry& next,
                             const fault_plan& plan) {
  return happens(probability, random_) && plan.fires(fault, next.source.record.position());
}

std::vector<held_record> delivery_machine::take(time now, const fault_plan& plan) {
  flight_.clear();
  while (flight_.empty()) fill_flight(now, plan);  // A record is dropped only once.
  if (plan.faults.reorder && flight_.size() > 1 &&
      plan.fires(delivery_fault::reorder, pending_.front().source.record.position()))
    for (auto left = flight_.size(); left > 1; --left)
      std::swap(flight_[left - 1], flight_[random_() % left]);

  std::vector<held_record> records;
  records.reserve(flight_.size());
  for (const auto& one : flight_) records.push_back(pending_[one.pending].source.record);
  return records;
}

void delivery_machine::fill_flight(time now, const fault_plan& plan) {
  const auto size = suspects_ > 0 ? std::max<std::size_t>(1, suspects_ / 2) : policy_.batch_size;
  const auto& faults = plan.faults;
  for (std::size_t i = 0; i < pending_.size() && flight_.size() < size; ++i) {
    auto& next = pending_[i];
    if (due_of(next, plan) > now) return;
    if (!next.was_dropped && !next.was_delivered &&
        draws(delivery_fault::drop_then_redeliver, faults.drop_then_redeliver, next, plan)) {
      next.was_dropped = true;
      if (policy_.failed_only) continue;
      return;
    }
    flight_.push_back({i});
    if (draws(delivery_fault::partial_batch_failure, faults.partial_batch_failure, next, plan))
      flight_.back().fate = plan.spends_retries ? fate::failed : fate::spared;
    if (std::exchange(next.was_delivered, true) || flight_.back().fate != fate::done) continue;
    if (!next.source.duplicated && !draws(delivery_fault::duplicate, faults.duplicate, next, plan))
      continue;
    // In production a duplicate is a lost acknowledgement. Where later records would not come
    // again with it, that would also break their order, so there it is a copy beside the original.
    if (policy_.failed_only && flight_.size() < size)
      flight_.push_back({i, true});
    else
      flight_.back().fate = fate::again;
  }
}

verdict delivery_machine::judge(const record_batch& outcome) const {
  verdict out{.reached = loaded_};
  const auto reasons = assign_fates(outcome, out);
  choose_writes(outcome, out);
  std::set<std::size_t> given_up;
  for (const auto& [index, reason] : outcome.failures())
    if (outcome.has_given_up(index)) given_up.insert(flight_[index].pending);
  for (std::size_t i = 0; i < out.fates.size(); ++i) {
    const auto& one = pending_[i];
    if (out.fates[i] == fate::done && one.source.letter) out.letters.push_back(*one.source.letter);
    const bool has_retries = !policy_.max_retries || one.attempts < *policy_.max_retries;
    if (out.fates[i] != fate::failed || (has_retries && !given_up.contains(i))) continue;
    out.fates[i] = fate::dead;
    out.deaths.push_back({one.source, one.attempts + 1,
                          reasons.contains(i) ? reasons.at(i) : "an injected failure"});
  }
  const std::size_t next = std::ranges::find_if_not(out.fates, is_settled) - out.fates.begin();
  if (next == pending_.size()) return out;
  out.reached = pending_[next].source.before;
  const bool failed = next < out.fates.size() && out.fates[next] == fate::failed;
  if (!pending_[next].source.letter) out.attempts = pending_[next].attempts + (failed ? 1 : 0);
  return out;
}

// Returns the handler's reasons, by pending record.
std::map<std::size_t, std::string> delivery_machine::assign_fates(const record_batch& outcome,
                                                                  verdict& out) const {
  const auto [first, last] = std::ranges::minmax(flight_, {}, &slot::pending);
  out.fates.assign(last.pending + 1, fate::again);
  out.deferral = outcome.deferral();
  if (out.deferral) return {};
  if (outcome.whole_failure()) {
    out.bisects = first.pending != last.pending;
    if (!out.bisects) out.fates.back() = fate::failed;
    return {{last.pending, *outcome.whole_failure()}};
  }
  for (const auto& one : flight_)
    if (!one.is_copy) out.fates[one.pending] = one.fate;
  std::map<std::size_t, std::string> reasons;
  for (const auto& [index, reason] : outcome.failures()) {
    out.fates[flight_[index].pending] = fate::failed;
    reasons.emplace(flight_[index].pending, reason);
  }
  const auto stop = std::ranges::find_if_not(out.fates, is_settled);
  if (!policy_.failed_only && stop != out.fates.end())
    std::fill(stop + 1, out.fates.end(), fate::again);
  return reasons;
}

void delivery_machine::choose_writes(const record_batch& outcome, verdict& out) const {
  const auto counts = [&](const slot& one) {
    return !one.is_copy && out.fates[one.pending] == fate::done;
  };
  const bool all_count = std::ranges::all_of(flight_, counts);
  const auto& staged = outcome.staged();
  for (std::size_t i = 0; i < staged.size(); ++i) {
    if (staged[i].record ? counts(flight_[*staged[i].record]) : all_count) {
      out.writes.push_back(i);
    } else if (!staged[i].record && std::ranges::any_of(flight_, counts)) {
      // Some records' effects are in a write that cannot commit, so they are not done after all.
      std::ranges::fill(out.fates, fate::again);
      out.writes.clear();
      out.bisects = true;
      return;
    }
  }
}

void delivery_machine::accept(const verdict& committed, time now) {
  const auto before = pending_.size();
  if (committed.deferral)
    retry_at_ = now + std::clamp<milliseconds>(*committed.deferral, {}, std::chrono::years{1});
  for (auto i = committed.fates.size(); i-- > 0;) {
    const auto outcome = committed.fates[i];
    if (outcome == fate::failed) ++pending_[i].attempts;
    if (outcome == fate::failed || outcome == fate::spared)
      retry_at_ = now + backoff(pending_[i].attempts);
  }
  std::vector<entry> unsettled;
  for (const auto outcome : committed.fates) {
    if (!is_settled(outcome)) unsettled.push_back(std::move(pending_.front()));
    pending_.pop_front();
  }
  pending_.insert(pending_.begin(), std::move_iterator{unsettled.begin()},
                  std::move_iterator{unsettled.end()});
  suspects_ = committed.bisects ? committed.fates.size()
                                : suspects_ - std::min(suspects_, before - pending_.size());
}

milliseconds delivery_machine::backoff(std::size_t attempts) const {
  return doubling_wait(policy_.backoff.base, policy_.backoff.cap, attempts);
}

}  // namespace millrace
