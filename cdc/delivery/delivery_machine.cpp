#include "cdc/delivery/delivery_machine.hpp"

#include <algorithm>

#include "engine/invariant.hpp"
#include "engine/storage/times.hpp"

namespace millrace {
namespace {

using std::chrono::milliseconds;
using disposition = verdict::disposition;

bool is_settled(disposition outcome) {
  return outcome == disposition::done || outcome == disposition::dead;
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
  in_flight_.clear();
  loaded_ = stored;
  stored_attempts_ = attempts;
  bisecting_ = 0;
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
  INVARIANT(!empty());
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
  INVARIANT(in_flight_.empty() && due(plan) <= now);
  // This ends, since a record is dropped at most once.
  while (in_flight_.empty()) fill_batch(now, plan);
  if (plan.faults.reorder && in_flight_.size() > 1 &&
      plan.fires(delivery_fault::reorder, pending_.front().source.record.position()))
    for (auto left = in_flight_.size(); left > 1; --left)
      std::swap(in_flight_[left - 1], in_flight_[random_() % left]);

  std::vector<held_record> records;
  records.reserve(in_flight_.size());
  for (const auto& one : in_flight_) records.push_back(pending_[one.pending].source.record);
  return records;
}

void delivery_machine::fill_batch(time now, const fault_plan& plan) {
  const auto size = bisecting_ > 0 ? std::max<std::size_t>(1, bisecting_ / 2) : policy_.batch_size;
  const auto& faults = plan.faults;
  for (std::size_t i = 0; i < pending_.size() && in_flight_.size() < size; ++i) {
    auto& next = pending_[i];
    if (due_of(next, plan) > now) return;
    if (!next.was_dropped && !next.was_delivered &&
        draws(delivery_fault::drop_then_redeliver, faults.drop_then_redeliver, next, plan)) {
      next.was_dropped = true;
      if (policy_.failed_only) continue;
      return;
    }
    in_flight_.push_back({i});
    if (draws(delivery_fault::partial_batch_failure, faults.partial_batch_failure, next, plan))
      in_flight_.back().disposition =
          plan.spends_retries ? disposition::failed : disposition::failed_uncounted;
    if (std::exchange(next.was_delivered, true) ||
        in_flight_.back().disposition != disposition::done)
      continue;
    if (!next.source.duplicated && !draws(delivery_fault::duplicate, faults.duplicate, next, plan))
      continue;
    // A real duplicate comes from a lost acknowledgement, so the record is delivered again. With
    // `failed_only` that would put it behind later records, so a copy goes in the same batch
    // instead.
    if (policy_.failed_only && in_flight_.size() < size)
      in_flight_.push_back({i, true});
    else
      in_flight_.back().disposition = disposition::again;
  }
}

verdict delivery_machine::judge(const record_batch& outcome) const {
  INVARIANT(!in_flight_.empty());
  verdict out{.reached = loaded_};
  const auto reasons = assign_dispositions(outcome, out);
  choose_writes(outcome, out);
  std::set<std::size_t> given_up;
  for (const auto& [index, reason] : outcome.failures())
    if (outcome.has_given_up(index)) given_up.insert(in_flight_[index].pending);
  for (std::size_t i = 0; i < out.dispositions.size(); ++i) {
    const auto& one = pending_[i];
    if (out.dispositions[i] == disposition::done && one.source.letter)
      out.letters.push_back(*one.source.letter);
    const bool has_retries = !policy_.max_retries || one.attempts < *policy_.max_retries;
    if (out.dispositions[i] != disposition::failed || (has_retries && !given_up.contains(i)))
      continue;
    out.dispositions[i] = disposition::dead;
    out.deaths.push_back({one.source, one.attempts + 1,
                          reasons.contains(i) ? reasons.at(i) : "an injected failure"});
  }
  const std::size_t next =
      std::ranges::find_if_not(out.dispositions, is_settled) - out.dispositions.begin();
  if (next == pending_.size()) return out;
  out.reached = pending_[next].source.before;
  const bool failed =
      next < out.dispositions.size() && out.dispositions[next] == disposition::failed;
  if (!pending_[next].source.letter) out.attempts = pending_[next].attempts + (failed ? 1 : 0);
  return out;
}

// Returns the handler's reasons, by pending record.
std::map<std::size_t, std::string> delivery_machine::assign_dispositions(
    const record_batch& outcome, verdict& out) const {
  const auto [first, last] = std::ranges::minmax(in_flight_, {}, &slot::pending);
  out.dispositions.assign(last.pending + 1, disposition::again);
  out.deferral = outcome.deferral();
  if (out.deferral) return {};
  if (outcome.whole_failure()) {
    out.bisects = first.pending != last.pending;
    if (!out.bisects) out.dispositions.back() = disposition::failed;
    return {{last.pending, *outcome.whole_failure()}};
  }
  for (const auto& one : in_flight_)
    if (!one.is_copy) out.dispositions[one.pending] = one.disposition;
  std::map<std::size_t, std::string> reasons;
  for (const auto& [index, reason] : outcome.failures()) {
    out.dispositions[in_flight_[index].pending] = disposition::failed;
    reasons.emplace(in_flight_[index].pending, reason);
  }
  const auto stop = std::ranges::find_if_not(out.dispositions, is_settled);
  if (!policy_.failed_only && stop != out.dispositions.end())
    std::fill(stop + 1, out.dispositions.end(), disposition::again);
  return reasons;
}

void delivery_machine::choose_writes(const record_batch& outcome, verdict& out) const {
  const auto succeeded = [&](const slot& one) {
    return !one.is_copy && out.dispositions[one.pending] == disposition::done;
  };
  const bool all_succeeded = std::ranges::all_of(in_flight_, succeeded);
  const auto& staged = outcome.staged();
  for (std::size_t i = 0; i < staged.size(); ++i) {
    if (staged[i].record ? succeeded(in_flight_[*staged[i].record]) : all_succeeded) {
      out.writes.push_back(i);
    } else if (!staged[i].record && std::ranges::any_of(in_flight_, succeeded)) {
      // A write for the whole batch cannot commit, so the records that succeeded must run again.
      std::ranges::fill(out.dispositions, disposition::again);
      out.writes.clear();
      out.bisects = true;
      return;
    }
  }
}

void delivery_machine::accept(const verdict& committed, time now) {
  INVARIANT(!in_flight_.empty());
  INVARIANT(!committed.dispositions.empty() && committed.dispositions.size() <= pending_.size());
  in_flight_.clear();
  const auto before = pending_.size();
  if (committed.deferral)
    retry_at_ = now + std::clamp<milliseconds>(*committed.deferral, {}, std::chrono::years{1});
  for (auto i = committed.dispositions.size(); i-- > 0;) {
    const auto outcome = committed.dispositions[i];
    if (outcome == disposition::failed) {
      ++pending_[i].attempts;
      INVARIANT(!policy_.max_retries || pending_[i].attempts <= *policy_.max_retries);
    }
    if (outcome == disposition::failed || outcome == disposition::failed_uncounted)
      retry_at_ = now + backoff(pending_[i].attempts);
  }
  std::vector<entry> unsettled;
  for (const auto outcome : committed.dispositions) {
    if (!is_settled(outcome)) unsettled.push_back(std::move(pending_.front()));
    pending_.pop_front();
  }
  // The checkpoint stops just before the first record that has to be delivered again.
  INVARIANT(unsettled.empty() || committed.reached == unsettled.front().source.before);
  pending_.insert(pending_.begin(), std::move_iterator{unsettled.begin()},
                  std::move_iterator{unsettled.end()});
  bisecting_ = committed.bisects ? committed.dispositions.size()
                                 : bisecting_ - std::min(bisecting_, before - pending_.size());
}

milliseconds delivery_machine::backoff(std::size_t attempts) const {
  return doubling_wait(policy_.backoff.base, policy_.backoff.cap, attempts);
}

}  // namespace millrace
