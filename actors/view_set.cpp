#include "actors/view_set.hpp"

#include <fmt/format.h>
#include <spdlog/logger.h>

#include "actors/runtime.hpp"
#include "engine/json/writer.hpp"
#include "engine/planner/predicates.hpp"
#include "engine/spool.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

struct read_attempt {
  view_progress stored;
  log_position head = 0;
  std::optional<view_rows> rows;  // Absent if the view is behind.
};

bool touched_since(change_log log, const stored_view& view, log_position position) {
  const shard_filter sources{view.plan().collections()};
  bool touched = false;
  log.scan(position,
           [&](const log_record& record) { return !(touched = sources.accepts(record)); });
  return touched;
}

// Reads the rows if they reflect `wanted`, which by default is the head of the log.
read_attempt try_read(sqlite::connection& db, const stored_view& view,
                      std::optional<log_position> wanted) {
  const sqlite::snapshot one_state{db};
  read_attempt attempt{view.progress(db), change_log{db}.head()};
  auto position = attempt.stored.position;
  if (attempt.stored.backfill) return attempt;
  if (position < wanted.value_or(attempt.head)) {
    if (touched_since(change_log{db}, view, position)) return attempt;
    position = attempt.head;
  }
  spool items;
  view.each_item(db, [&](json::value item) { items.add(std::move(item)); });
  attempt.rows = view_rows{position, std::move(items).finish()};
  return attempt;
}

error behind(std::string_view name, const read_attempt& attempt, std::string_view why) {
  const auto lag = attempt.head - attempt.stored.position;
  return {errc::view_behind,
          fmt::format("the view \"{}\" is {}, and {}", name,
                      attempt.stored.backfill
                          ? "still backfilling"
                          : fmt::format("{} change{} behind", lag, lag == 1 ? "" : "s"),
                      why)};
}

std::vector<definition> stored_definitions(sqlite::connection& db) {
  return catalog{db}.installed() ? catalog{db}.all(kind::view) : std::vector<definition>{};
}

}  // namespace

void view_set::add(sqlite::connection& db, const std::shared_ptr<const stored_view>& view) {
  const std::lock_guard lock{mutex_};
  if (entries_.contains(view->name())) return;
  entry added{view};
  if (!store_.read_only()) added.await = start_view(store_.for_views(), view, view->progress(db));
  entries_.emplace(view->name(), std::move(added));
}

std::vector<std::shared_ptr<const stored_view>> view_set::all() {
  std::vector<std::shared_ptr<const stored_view>> views;
  for (const auto& stored : store_.read(stored_definitions)) {
    try {
      views.push_back(at(stored.name));
    } catch (const error& unfit) {
      store_.logger().warn("this store cannot run the view {}: {}", stored.name, unfit.what());
    }
  }
  return views;
}

std::shared_ptr<const stored_view> view_set::at(std::string_view name) {
  if (const auto known = find(name)) return known->view;
  return store_.read([&](sqlite::connection& db) {
    const sqlite::snapshot one_state{db};
    std::vector<std::string> names;
    for (auto& stored : stored_definitions(db)) {
      names.push_back(stored.name);
      if (stored.name != name) continue;
      add(db, std::make_shared<stored_view>(std::move(stored), store_.tables()));
      return find(name)->view;
    }
    throw error{errc::unknown_collection,
                "there is no view " + excerpt(json::value(name)) + did_you_mean(name, names)};
  });
}

view_rows view_set::read(std::string_view name, const view_read_options& options) {
  if (!options.stale && store_.in_transaction())
    throw error{errc::would_deadlock,
                "a view cannot catch up while this transaction is open; read it stale, or outside"};
  const auto target = *find(name);
  store_.queries().predicates().require_unbound(name, target.view->plan().collections());
  const auto read_at = [&](std::optional<log_position> wanted) {
    return store_.read([&](auto& db) { return try_read(db, *target.view, wanted); });
  };
  auto first = read_at(options.stale ? std::optional<log_position>{0} : std::nullopt);
  if (first.rows) return *std::move(first.rows);
  if (options.stale) throw behind(name, first, "has no rows yet");
  if (!target.await) throw behind(name, first, "a read-only store cannot advance it");
  store_.require_may_block();
  try {
    reach(target, first.head, options.timeout).get();
  } catch (const error& failure) {
    if (failure.code() == errc::superseded) throw;
    throw behind(name, first, "could not catch up: " + failure.reason());
  }
  return read_at(first.head).rows.value();
}

std::vector<view_status> view_set::statuses() {
  return store_.read([&](sqlite::connection& db) {
    const sqlite::snapshot one_state{db};
    std::vector<view_status> all;
    for (const auto& stored : stored_definitions(db)) {
      const auto progress = view_storage{stored.name}.progress(db);
      all.push_back({stored.name, progress.position, change_log{db}.head() - progress.position,
                     progress.backfill ? "backfilling" : "incremental"});
    }
    return all;
  });
}

void view_set::catch_up(log_position position) {
  std::vector<future<void>> waits;
  {
    const std::lock_guard lock{mutex_};
    for (const auto& [name, target] : entries_)
      if (target.await) waits.push_back(reach(target, position, std::nullopt));
  }
  for (auto& wait : waits) {
    try {
      wait.get();
    } catch (const error& failure) {
      store_.logger().debug("a view is left behind: {}", failure.what());
    }
  }
}

void view_set::close() {
  const std::lock_guard lock{mutex_};
  entries_.clear();
}

std::optional<view_set::entry> view_set::find(std::string_view name) {
  const std::lock_guard lock{mutex_};
  const auto found = entries_.find(name);
  return found == entries_.end() ? std::nullopt : std::optional{found->second};
}

future<void> view_set::reach(const entry& target, log_position position,
                             std::optional<std::chrono::milliseconds> timeout) {
  store_.feed().publish({position});  // It may be another process's, which no poll has seen yet.
  const auto reached = store_.make_promise<void>();
  target.await(
      {position, timeout, [reached](auto failure) { reached->finish(std::move(failure)); }});
  return future<void>{reached};
}

}  // namespace millrace
