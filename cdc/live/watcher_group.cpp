#include "cdc/live/watcher_group.hpp"

#include "cdc/views/tree.hpp"

namespace millrace {
namespace {

std::string text_of(const std::optional<error>& failure) {
  return failure ? failure->what() : "";
}

std::set<std::string> mixed_sources_of(const live_plan& plan) {
  auto names = plan.source_names();
  if (names.size() < 2 || plan.view_names().empty()) names.clear();
  return names;
}

}  // namespace

watcher_group::watcher_group(std::size_t max_bytes, live_engine::clock now)
    : max_bytes_{max_bytes}, now_{std::move(now)}, engine_{std::in_place, max_bytes_, now_} {}

void watcher_group::join(const subscriber& watcher) {
  if (watcher->mailbox.has_ended()) return;  // It was cancelled before this join.
  unserved_.insert(watcher->number);
  if (watchers_.emplace(watcher->number, watcher).second) attach(*watcher);
}

void watcher_group::leave(live_subscriber& watcher) {
  unserved_.erase(watcher.number);
  if (const auto left = watchers_.extract(watcher.number)) detach(watcher);
}

void watcher_group::attach(live_subscriber& watcher) {
  for (std::size_t i = 0; i < watcher.queries.size(); ++i) {
    auto& query = watcher.queries[i];
    query.answer = engine_->acquire(query.plan);
    listeners_[query.answer].insert({&watcher, i});
    for (const auto& name : query.plan->view_names()) ++views_[name].users;
    mixed_.merge(mixed_sources_of(*query.plan));
  }
}

void watcher_group::detach(live_subscriber& watcher) {
  for (std::size_t i = 0; i < watcher.queries.size(); ++i) {
    const auto& query = watcher.queries[i];
    for (const auto& name : query.plan->view_names())
      if (--views_[name].users == 0) views_.erase(name);
    for (const auto& name : mixed_sources_of(*query.plan)) mixed_.erase(mixed_.find(name));
    auto& others = listeners_[query.answer];
    others.erase({&watcher, i});
    if (others.empty()) listeners_.erase(query.answer);
    engine_->release(query.answer);
  }
}

void watcher_group::replan_views(replanner replan) {
  for (const auto& [number, watcher] : watchers_)
    for (auto& query : watcher->queries) {
      auto plan = query.wanted ? replan(*watcher, query) : query.plan;
      if (plan == query.plan) continue;
      detach(*watcher);
      query.plan = std::move(plan);
      attach(*watcher);
      unserved_.insert(number);
    }
}

std::set<std::string> watcher_group::views() const {
  std::set<std::string> names;
  for (const auto& entry : views_) names.insert(entry.first);
  return names;
}

void watcher_group::settle_from(sqlite::connection& db, std::int64_t version,
                                view_reader read_view) {
  const bool redefined = std::exchange(version_, version) != version;
  for (auto& [name, view] : views_) {
    auto now = read_view(name);
    const bool changed = redefined || text_of(now.failure) != text_of(view.failure);
    const bool moved = now.position != view.position;
    view = {std::move(now), view.users};
    if (changed || moved)
      engine_->restart([&, &name = name](const live_plan& plan) {
        return (changed || plan.follows_view_order) && plan.view_names().contains(name);
      });
  }
  engine_->settle_from(db, [&](const live_plan& plan) -> std::optional<error> {
    if (views_.empty()) return std::nullopt;
    for (const auto& name : plan.view_names())
      if (const auto& failure = views_.at(name).failure)
        return plan.bounds ? without_cause(name, *failure) : *failure;
    return std::nullopt;
  });
}

void watcher_group::publish() {
  std::vector<std::pair<listener, live_news>> all;
  engine_->take_news([&](live_engine::answer_id answer, const live_news& news) {
    for (const auto& one : listeners_.at(answer))
      if (!unserved_.contains(one.watcher->number)) all.emplace_back(one, news);
  });
  for (const auto number : unserved_) {
    auto& watcher = *watchers_.at(number);
    for (std::size_t i = 0; i < watcher.queries.size(); ++i)
      all.emplace_back(listener{&watcher, i}, engine_->snapshot(watcher.queries[i].answer));
  }
  const auto by_listener = [](const auto& a, const auto& b) { return a.first < b.first; };
  if (!std::ranges::is_sorted(all, by_listener)) std::ranges::sort(all, by_listener);
  for (auto next = all.begin(); next != all.end();) {
    auto& watcher = *next->first.watcher;
    live_event event{*engine_->position()};
    std::size_t bytes = 0;
    for (; next != all.end() && next->first.watcher == &watcher; ++next) {
      auto& [to, news] = *next;
      event.updates.emplace_back(std::move(news.update)).id = watcher.queries[to.query].id;
      bytes += sizeof news + news.bytes;
    }
    watcher.mailbox.push(std::move(event), bytes, unserved_.contains(watcher.number));
  }
  unserved_.clear();
}

void watcher_group::clear() {
  engine_.emplace(max_bytes_, now_);
  listeners_.clear();
  unserved_.clear();
  views_.clear();
  mixed_.clear();
}

void watcher_group::restart() {
  clear();
  for (const auto& [number, watcher] : watchers_) {
    attach(*watcher);
    unserved_.insert(number);
  }
}

void watcher_group::report(const error& failure) {
  for (const auto& [number, watcher] : watchers_) {
    live_event event{position().value_or(0)};
    for (const auto& query : watcher->queries)
      event.updates.push_back({.id = query.id, .failure = failure});
    watcher->mailbox.push(std::move(event), watcher->queries.size() * sizeof(live_update), true);
  }
}

void watcher_group::end_all(const error& why) {
  clear();
  for (const auto& entry : std::exchange(watchers_, {})) entry.second->mailbox.end(why);
}

}  // namespace millrace
