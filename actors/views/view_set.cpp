#include "actors/views/view_set.hpp"

#include <fmt/format.h>
#include <spdlog/logger.h>

#include "cdc/plain/row.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/planner/predicates.hpp"
#include "engine/spool.hpp"

namespace millrace {
namespace {

std::string_view mode_of(const stored_view& view) {
  return view.plan.rerun_reason ? "rerun" : "incremental";
}

// Why a view's commit failed. An error that may quote a document is named only by its code, since
// the log has the rest.
std::string cause_of(const error& failure) {
  const auto code = failure.code();
  const bool quotes_none = code == errc::database || code == errc::outcome_unknown ||
                           code == errc::timeout || code == errc::closed ||
                           code == errc::view_behind;
  return quotes_none ? failure.reason() : fmt::format("see {} in the log", failure.id());
}

}  // namespace

view_set::view_set(actor_group& group, continuation_pool& continuations, owner& writes,
                   store_reader& reads, log_feed& feed, catalog_versions& catalog,
                   const std::map<std::string, view_definition>& declared)
    : group_{group},
      continuations_{continuations},
      writes_{writes},
      reads_{reads},
      feed_{feed},
      catalog_{catalog} {
  if (writes.read_only())
    for (const auto& [name, view] : declared)
      unbuilt_[name] = to_json(definition_of(name, view).body);
  writes.on_commit([this](const commit_result& commit) {
    if (commit.redefined) reloader_.post([this] { reload(); });
  });
}

void view_set::start() {
  reads_.read_snapshot([&](sqlite::connection& db) {
    if (catalog{db}.installed())
      for (const auto& stored : catalog{db}.all(kind::view))
        if (unbuilt_.contains(stored.name) && unbuilt_.at(stored.name) == to_json(stored.body))
          unbuilt_.erase(stored.name);
    current(db);
  });
}

std::shared_ptr<const view_forest> view_set::current(sqlite::connection& db) {
  const auto version = catalog{db}.installed() ? catalog{db}.version() : 0;
  if (const std::lock_guard lock{mutex_}; forest_ && forest_->version == version) return forest_;

  reads_.require_unmigrated(db);
  auto loaded =
      std::make_shared<const view_forest>(load_views(db, catalog_.first().tables, group_.host()));
  std::vector<tree_progress> stored;
  for (const auto& tree : loaded->trees) stored.push_back(tree->progress(db));
  for (const auto& [name, why] : loaded->unfit)
    group_.logger().warn("this store cannot run the view {}: {}", name, why.what());
  publish(*loaded);

  const std::lock_guard lock{mutex_};
  if (closed_ || (forest_ && forest_->version > version)) return loaded;  // The snapshot is old.
  if (forest_ && forest_->version == version) return forest_;
  for (const auto& old : std::exchange(running_, {})) old.stop();
  if (!writes_.read_only())
    for (std::size_t i = 0; i < stored.size(); ++i)
      running_.push_back(start_tree(group_, feed_, writes_, reads_, loaded->trees[i], stored[i]));
  return forest_ = std::move(loaded);
}

void view_set::reload() {
  if (const std::lock_guard lock{mutex_}; closed_) return;
  try {
    reads_.read_snapshot([&](sqlite::connection& db) { current(db); });
  } catch (const error& failure) {
    group_.logger().warn("the views in the file could not be loaded: {}", failure.what());
  }
}

bool view_set::is_outdated(const pinned_catalog& pinned) {
  try {
    reads_.read_snapshot([&](sqlite::connection& db) { current(db); });
  } catch (const error&) {
    return false;  // The caller has an error of its own to report.
  }
  return catalog_.pin() != pinned;
}

void view_set::publish(const view_forest& forest) {
  auto tables = forest.schema->tables();
  // A query for one of these should hear that it is not built, and not that it is unknown.
  for (const auto& [name, body] : unbuilt_)
    if (tables.find(name) == nullptr)
      tables.add(catalog_.first().tables.at(name).model(), group_.host());
  try {
    catalog_.publish(forest.version, tables);
  } catch (const error& misfit) {
    group_.logger().warn("the store's profile does not fit the file's new views: {}",
                         misfit.what());
  }
}

view_set::target view_set::find(const view_forest& forest, std::string_view name) const {
  const auto is_built = [&](const auto& tree) {
    const auto view = tree->index_of(name);
    return view < tree->views().size() &&
           to_json(tree->views()[view]->defined.body) == unbuilt_.find(name)->second;
  };
  if (unbuilt_.contains(name) && std::ranges::none_of(forest.trees, is_built))
    throw error{errc::view_behind,
                fmt::format("the view \"{}\" has not been built with this definition; open the "
                            "store writable once",
                            name)};
  const auto& tree = forest.tree_of(name);
  return {tree, tree->index_of(name)};
}

void view_set::require_all_visible(const catalog_snapshot& pinned, const target& found) {
  const auto& view = found.tree->views()[found.view]->table;
  const auto& queries = pinned.queries;
  queries.predicates().require_unbound(view.name, {view.name});
  if (pinned.has_same_shape(view))
    queries.require_visible(view.name, std::nullopt);
  else
    queries.predicates().require_unbound(view.name, *view.made_from);
}

void view_set::require_known(std::string_view name) {
  if (unbuilt_.contains(name)) return;
  reads_.read_snapshot([&](sqlite::connection& db) { current(db)->tree_of(name); });
}

std::optional<timestamp> view_set::first_change(sqlite::connection& db,
                                                const std::vector<std::string>& collections,
                                                log_position after) {
  return changes_.find(db, collections, after, !writes_.in_transaction());
}

// A view counts as at the head if none of its sources has changed since its checkpoint. The search
// for such a change is skipped if the view has reached `wanted`.
view_set::freshness view_set::freshness_of(sqlite::connection& db, const view_tree& tree,
                                           std::size_t view, std::optional<log_position> wanted) {
  const auto progress = tree.progress(db);
  freshness now{progress.position, change_log{db}.head(), progress.backfilling[view], progress.due};
  if (now.position < wanted.value_or(now.head) &&
      !first_change(db, tree.collections(), now.position))
    now.position = now.head;
  if (now.position < now.head) now.lag = change_log{db}.count_after(now.position);
  return now;
}

error view_set::behind(std::string_view name, const freshness& now, std::string_view why) {
  const auto lag = now.lag;
  return {errc::view_behind,
          fmt::format("the view \"{}\" is {}, and {}", name,
                      now.backfilling ? "still backfilling"
                      : lag == 0 && now.due
                          ? "behind the clock"
                          : fmt::format("{} change{} behind", lag, lag == 1 ? "" : "s"),
                      why)};
}

void view_set::read_view(std::string_view name, const view_read_options& options,
                         const view_action& action) {
  if (!options.stale && writes_.in_transaction())
    throw error{errc::would_deadlock,
                "a view cannot catch up while this transaction is open; read it stale, or outside"};
  std::optional<log_position> wanted;
  if (options.stale) wanted = 0;
  const auto time = options.stale ? timestamp::min() : group_.host().now();
  for (;;) {
    target found;
    freshness now;
    const bool done = reads_.read_snapshot([&](sqlite::connection& db) {
      found = find(*current(db), name);
      now = freshness_of(db, *found.tree, found.view, wanted);
      wanted = wanted.value_or(now.head);
      if (!now.has_reached(*wanted, time)) return false;
      action(db, found, now.position);
      return true;
    });
    if (done) return;
    if (options.stale) throw behind(name, now, "has no rows yet");
    if (writes_.read_only()) throw behind(name, now, "a read-only store cannot advance it");
    continuations_.require_may_block();
    try {
      reach(*found.tree, {*wanted, time, found.view, options.timeout}).get();
    } catch (const error& failure) {
      if (failure.code() != errc::superseded)  // Otherwise the next round loads what replaced it.
        throw behind(name, now, "could not catch up: " + cause_of(failure));
    }
  }
}

view_rows view_set::read(std::string_view name, const view_read_options& options) {
  spool items;
  log_position reflected = 0;
  read_view(name, options, [&](sqlite::connection& db, const target& found, log_position position) {
    const auto pinned = catalog_.pin();
    require_all_visible(*pinned, found);
    reflected = position;
    try {
      if (!pinned->queries.predicates().empty()) found.tree->require_sound(db, found.view);
    } catch (const error& failure) {
      throw without_cause(name, failure);
    }
    found.tree->read(db, found.view,
                     [&](const view_item& item) { items.add(parse_json(item.text)); });
  });
  return {reflected, std::move(items).finish()};
}

std::vector<error> view_set::skipped(std::string_view name) {
  constexpr std::size_t most = 1000;
  std::vector<error> failures;
  read_view(name, {}, [&](sqlite::connection& db, const target& found, log_position) {
    const auto pinned = catalog_.pin();
    require_all_visible(*pinned, found);
    const auto& view = *found.tree->views()[found.view];
    pinned->queries.predicates().require_unbound(name, *view.table.made_from);
    if (!view.plan.skips_failures) return;
    view.storage(db).each_failed_row([&](const view_row& row) {
      failures.push_back(parse_error(*row.failure));
      return failures.size() < most;
    });
  });
  return failures;
}

json::object view_set::explain(std::string_view name) {
  return reads_.read_snapshot([&](sqlite::connection& db) {
    const auto found = find(*current(db), name);
    const auto& view = *found.tree->views()[found.view];
    json::object facts{{"name", name}, {"mode", mode_of(view)}};
    auto& sources = facts["sources"].emplace_array();
    for (const auto& source : view.plan.collections()) sources.emplace_back(source);
    if (const auto& why = view.plan.rerun_reason) {
      facts["reason"] = why->reason();
      facts["docPath"] = why->details().doc_path.value_or("");
    }
    return facts;
  });
}

std::vector<view_status> view_set::statuses() {
  return reads_.read_snapshot([&](sqlite::connection& db) {
    const auto forest = current(db);
    std::vector<view_status> all;
    const auto add = [&](const std::string& name, std::string_view mode,
                         const std::vector<std::string>& sources) {
      const auto [position, backfill] = read_progress(db, name);
      const auto head = change_log{db}.head();
      const auto since = first_change(db, sources, position);
      all.push_back(
          {name, since ? position : head, since ? change_log{db}.count_after(position) : 0,
           std::string{backfill ? "backfilling" : mode},
           since ? std::max(group_.host().now() - *since, {}) : std::chrono::milliseconds{}});
    };
    for (const auto& tree : forest->trees)
      for (const auto* view : tree->views()) add(view->name(), mode_of(*view), tree->collections());
    for (const auto& entry : forest->unfit)
      add(entry.first, "unfit", sources_of(*catalog{db}.find(kind::view, entry.first)));
    std::ranges::sort(all, {}, &view_status::name);
    return all;
  });
}

bool view_set::try_together(sqlite::connection& db, const std::vector<std::string>& views,
                            timestamp time, bool advance,
                            const std::function<void(sqlite::connection&)>& action) {
  const sqlite::snapshot one_state{db};
  const auto forest = current(db);
  for (const auto& name : views) {
    const auto [tree, view] = find(*forest, name);
    const auto is_behind = [&, tree = tree, view = view] {
      const auto now = freshness_of(db, *tree, view);
      return !now.has_reached(now.head, time);
    };
    while (advance && is_behind()) {
      tree->advance(writes_.held(), {.now = time});
      writes_.held().flush_log();
    }
    if (is_behind()) return false;
  }
  action(db);
  return true;
}

void view_set::require_readable(sqlite::connection& db, const catalog_snapshot& pinned,
                                const std::string& name, bool hides_cause) {
  const auto [tree, view] = find(*current(db), name);
  // `with_catalog` tries again after this, unless the store's profile keeps it on an old snapshot.
  if (!pinned.has_same_shape(tree->views()[view]->table))
    throw error{errc::superseded,
                fmt::format("the view \"{}\" no longer fits the store's profile; reopen the store "
                            "with one that does",
                            name)};
  if (tree->progress(db).backfilling[view])
    throw behind(name, {.backfilling = true}, "has no rows yet");
  try {
    tree->require_sound(db, view);
  } catch (const error& failure) {
    throw hides_cause ? without_cause(name, failure) : error{failure};
  }
}

void view_set::read_together(const std::set<std::string>& names,
                             const std::function<void(sqlite::connection&)>& action) {
  std::vector<std::string> views;
  for (const auto& name : names)
    if (catalog_.first().tables.without_views().find(name) == nullptr) views.push_back(name);
  if (views.empty()) return reads_.read(action);

  const auto time = group_.host().now();
  bool done = false;
  for (int attempt = 0; attempt < 2 && !done; ++attempt)
    for (const auto& name : views)
      read_view(name, {}, [&](sqlite::connection& db, const target& found, log_position) {
        if (name != views.back()) return;
        // The views of one tree are always at one position, even if it is no longer the head.
        const auto progress = found.tree->progress(db);
        const bool one_tree = std::ranges::all_of(names, [&](const auto& other) {
          const auto index = found.tree->index_of(other);
          return index < found.tree->views().size() && !progress.backfilling[index];
        });
        if (one_tree) action(db);
        done = one_tree || try_together(db, views, time, false, action);
      });
  if (done) return;
  // Writes keep arriving between a view's commit and our snapshot, so hold them off.
  if (writes_.read_only())
    throw error{errc::view_behind,
                "the views are behind, and a read-only store cannot advance them"};
  continuations_.require_may_block();
  writes_.transaction([&] { try_together(writes_.held().db(), views, time, true, action); });
}

void view_set::catch_up(log_position position) {
  std::unique_lock lock{mutex_};
  const auto forest = running_.empty() ? nullptr : forest_;
  lock.unlock();
  if (!forest) return;
  std::vector<future<void>> waits;
  for (const auto& tree : forest->trees)
    waits.push_back(reach(*tree, {position, group_.host().now()}));
  for (auto& wait : waits) {
    try {
      wait.get();
    } catch (const error& failure) {
      group_.logger().debug("a view is left behind: {}", failure.what());
    }
  }
}

void view_set::close() {
  std::unique_lock lock{mutex_};
  closed_ = true;
  running_.clear();
  lock.unlock();
  reloader_.drain();
}

// Under the lock, so that the request reaches the actor before anything can stop it.
future<void> view_set::reach(const view_tree& tree, await_position request) {
  feed_.advance_to(request.position);
  const auto reached = continuations_.make_promise<void>();
  request.done = [reached](auto failure) { reached->finish(std::move(failure)); };
  const std::lock_guard lock{mutex_};
  const auto found =
      std::ranges::find(forest_->trees, &tree, &std::shared_ptr<const view_tree>::get);
  if (closed_)
    request.done(std::make_exception_ptr(error{errc::closed, "the store is closed"}));
  else if (found == forest_->trees.end())
    request.done(std::make_exception_ptr(error{errc::superseded, "the views have been redefined"}));
  else
    running_[static_cast<std::size_t>(found - forest_->trees.begin())].await(std::move(request));
  return future<void>{reached};
}

}  // namespace millrace
