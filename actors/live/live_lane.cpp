#include "actors/live/live_lane.hpp"

#include <spdlog/logger.h>

#include "api/runtime.hpp"

namespace millrace {
namespace {

constexpr std::chrono::milliseconds view_interval{100};
constexpr std::chrono::seconds reread_delay{1};

std::string text_of(const std::optional<error>& failure) {
  return failure ? failure->what() : "";
}

// Its sources, if they can be at different positions.
std::set<std::string> mixed_sources(const live_plan& plan) {
  auto names = plan.source_names();
  if (names.size() < 2 || plan.view_names().empty()) names.clear();
  return names;
}

}  // namespace

live_lane::live_lane(runtime& store, traits kind, std::size_t max_bytes)
    : store_{store},
      kind_{kind},
      max_bytes_{max_bytes},
      worker_{store.for_views().group, "live", 1},
      reader_{store.feed().new_reader()} {
  engine_.emplace(max_bytes_, [this] { return store_.steady_now(); });
}

void live_lane::join(subscriber watcher) {
  post([&](inbox& to) { to.joining.push_back(std::move(watcher)); });
}

void live_lane::leave(subscriber watcher) {
  post([&](inbox& to) { to.leaving.push_back(std::move(watcher)); });
}

void live_lane::catch_up(const promise<void>& done) {
  if (!post([&](inbox& to) { to.waits.push_back(done); }))
    done->finish(std::make_exception_ptr(error{errc::closed, "the store is closed"}));
}

bool live_lane::post(const std::function<void(inbox&)>& add) {
  const std::lock_guard lock{mutex_};
  if (closed_) return false;
  add(inbox_);
  if (!std::exchange(scheduled_, true)) worker_.post([this] { step(); });
  return true;
}

void live_lane::close() {
  std::unique_lock lock{mutex_};
  closed_ = true;
  lock.unlock();
  worker_.drain();
  for (const auto& entry : std::exchange(watchers_, {}))
    entry.second->mailbox.end({errc::closed, "the store is closed"});
  engine_.reset();
}

void live_lane::step() {
  std::unique_lock lock{mutex_};
  const auto work = std::exchange(inbox_, {});
  scheduled_ = false;
  lock.unlock();

  const auto began = store_.steady_now();
  std::exception_ptr failure;
  try {
    for (const auto& watcher : work.joining) admit(watcher);
    for (const auto& watcher : work.leaving) dismiss(*watcher);
    for (const auto& chunk : work.chunks) engine_->add_changes(*chunk);
    const bool is_awaited = !unserved_.empty() || !work.waits.empty();
    if (!watchers_.empty() && (is_awaited || work.look || engine_->ends_transaction())) {
      if (is_awaited || work.look || kind_.reads_views || !engine_->settle())
        settle_from_file(is_awaited);
      else if (engine_->position() > store_.last_logged())  // Another store's may be a migration.
        store_.read([&](sqlite::connection& db) { store_.require_current(db); });
      publish();
    }
    follow(store_.steady_now() - began);
  } catch (const error& cause) {
    failure = std::current_exception();
    recover(cause);
  } catch (const std::exception& cause) {
    failure = std::current_exception();
    recover({errc::database, cause.what()});
  }
  for (const auto& wait : work.waits) wait->finish(failure);
}

void live_lane::acquire(live_subscriber& watcher) {
  for (std::size_t i = 0; i < watcher.queries.size(); ++i) {
    auto& query = watcher.queries[i];
    query.answer = engine_->acquire(query.plan);
    listeners_[query.answer].insert({&watcher, i});
  }
}

void live_lane::admit(const subscriber& watcher) {
  if (watcher->mailbox.has_ended()) return;  // It has left, and nothing would dismiss it again.
  unserved_.insert(watcher->number);
  if (!watchers_.emplace(watcher->number, watcher).second) return;
  acquire(*watcher);
  for (const auto& query : watcher->queries) {
    for (const auto& name : query.plan->view_names()) ++views_[name].users;
    mixed_.merge(mixed_sources(*query.plan));
  }
}

void live_lane::dismiss(live_subscriber& watcher) {
  unserved_.erase(watcher.number);
  if (watchers_.erase(watcher.number) == 0) return;
  for (std::size_t i = 0; i < watcher.queries.size(); ++i) {
    const auto& query = watcher.queries[i];
    for (const auto& name : query.plan->view_names())
      if (--views_[name].users == 0) views_.erase(name);
    for (const auto& name : mixed_sources(*query.plan)) mixed_.erase(mixed_.find(name));
    if (auto& others = listeners_[query.answer]; others.erase({&watcher, i}), others.empty())
      listeners_.erase(query.answer);
  }
  for (const auto& query : watcher.queries) engine_->release(query.answer);
}

// With `current_views`, every view that is watched includes all acknowledged commits.
void live_lane::settle_from_file(bool current_views) {
  std::set<std::string> together{mixed_.begin(), mixed_.end()};
  if (current_views)
    for (const auto& entry : views_) together.insert(entry.first);

  std::optional<error> lagging;
  bool has_run = false;
  const auto settle = [&](sqlite::connection& db) {
    has_run = true;
    const sqlite::snapshot one_state{db};
    store_.require_current(db);
    if (!views_.empty()) inspect_views(db, lagging);
    engine_->settle_from(db, [&](const live_plan& plan) -> std::optional<error> {
      if (!kind_.reads_views) return std::nullopt;
      for (const auto& name : plan.view_names())
        if (const auto& obstacle = views_.at(name).obstacle)
          return plan.bounds ? without_cause(name, *obstacle) : *obstacle;
      return std::nullopt;
    });
  };
  try {
    store_.views().read_together(together, settle);
  } catch (const error& failure) {
    if (has_run) throw;
    lagging = failure;
    store_.read(settle);
  }
}

void live_lane::inspect_views(sqlite::connection& db, const std::optional<error>& lagging) {
  const auto version = store_.views().current(db)->version;
  const bool redefined = std::exchange(version_, version) != version;
  for (auto& [name, view] : views_) {
    auto obstacle = mixed_.contains(name) ? lagging : std::nullopt;
    const auto before = view.position;
    try {
      store_.views().require_readable(db, name);
      view.position = read_progress(db, name).position;
    } catch (const error& failure) {
      obstacle = failure;
    }
    const bool changed = redefined || text_of(obstacle) != text_of(view.obstacle);
    view.obstacle = std::move(obstacle);
    if (changed || (kind_.reruns && view.position != before))
      engine_->restart([&, &name = name](const live_plan& plan) {
        return (changed || plan.follows_view_order) && plan.view_names().contains(name);
      });
  }
}

void live_lane::publish() {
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

// No state can be trusted, so every query reports the failure, and starts again later.
void live_lane::recover(const error& failure) {
  store_.logger().warn("live queries could not advance: {}", failure.what());
  const bool is_final = failure.code() == errc::superseded;  // Only a new store can go on.
  const auto position = engine_->position().value_or(0);
  engine_.emplace(max_bytes_, [this] { return store_.steady_now(); });
  listeners_.clear();
  for (const auto& [number, watcher] : watchers_) {
    acquire(*watcher);
    unserved_.insert(number);
    if (is_final) {
      watcher->mailbox.end(failure);
      continue;
    }
    live_event event{position};
    for (const auto& query : watcher->queries)
      event.updates.push_back({.id = query.id, .failure = failure});
    watcher->mailbox.push(std::move(event), watcher->queries.size() * sizeof(live_update), true);
  }
  if (!is_final) look_after(reread_delay);
}

void live_lane::look_after(std::chrono::nanoseconds delay) {
  if (look_is_due_.exchange(true)) return;
  store_.for_views().timers.after(delay, [this] {
    look_is_due_ = false;
    post([](inbox& to) { to.look = true; });
  });
}

void live_lane::follow(std::chrono::nanoseconds worked) {
  const auto position = engine_->position();
  if (!position) return;
  if (kind_.reads_views) look_after(view_interval);
  // Resting for as long as the reruns took leaves them half of a core at most.
  if (kind_.reruns && worked > std::chrono::milliseconds{1}) return look_after(worked);
  store_.feed().request(reader_, *position,
                        [this](std::vector<chunk_ptr> chunks, const std::exception_ptr& failure) {
                          post([&](inbox& to) {
                            std::ranges::move(chunks, back_inserter(to.chunks));
                            to.look = to.look || failure != nullptr;
                          });
                        });
}

}  // namespace millrace
