#include "jobs/claimer_registry.hpp"

#include <algorithm>

#include "engine/invariant.hpp"

namespace millrace::jobs {

void claimer_registry::add(std::shared_ptr<claimer> one, std::vector<std::string> kinds) {
  const auto arrived = ++last_arrival_;
  const bool is_new = arrivals_.emplace(one.get(), arrived).second;
  INVARIANT(is_new);
  for (const auto& kind : kinds) index_of(*one).emplace(kind, arrived);
  members_.emplace(arrived, member{std::move(one), std::move(kinds)});
}

claimer_list claimer_registry::remove(const claimer& one) {
  const auto found = arrivals_.extract(&one);
  if (!found) return {};
  const auto left = std::move(members_.extract(found.mapped()).mapped());
  for (const auto& kind : left.kinds) index_of(one).erase({kind, found.mapped()});
  claimer_list next;
  if (one.claims_once() && left.was_chosen)
    for (const auto& kind : left.kinds) choose_oldest(claims_, kind, 1, next);
  return next;
}

claimer_list claimer_registry::choose(const kind_row& kind, bool has_work) {
  claimer_list chosen;
  choose_oldest(workers_, kind.name, workers_.size(), chosen);
  if (!has_work) return chosen;
  const bool is_limited = kind.paused || kind.rules.max_running || kind.rules.rate;
  const auto claims = is_limited ? 1 : std::max<std::size_t>(kind.count(phase::ready), 1);
  choose_oldest(claims_, kind.name, claims, chosen);
  return chosen;
}

void claimer_registry::choose_oldest(const kind_index& among, const std::string& kind,
                                     std::size_t most, claimer_list& chosen) {
  for (auto next = among.lower_bound({kind, 0});
       next != among.end() && next->first == kind && most > 0; ++next, --most) {
    auto& one = members_.at(next->second);
    one.was_chosen = true;
    chosen.push_back(one.self);
  }
}

claimer_list claimer_registry::all() const {
  claimer_list everyone;
  for (const auto& [arrived, one] : members_) everyone.push_back(one.self);
  return everyone;
}

}  // namespace millrace::jobs
