#pragma once

#include <set>

#include "actors/continuation_pool.hpp"
#include "actors/views/view_actor.hpp"
#include "cdc/log/change_finder.hpp"
#include "engine/catalog/catalog_snapshot.hpp"

namespace millrace {

/// A store's views: all that the file holds, whoever declared them, and the actors that keep them
/// current if the store is writable.
class view_set {
public:
  view_set(actor_group& group, continuation_pool& continuations, owner& writes, store_reader& reads,
           log_feed& feed, catalog_versions& catalog,
           const std::map<std::string, view_definition>& declared);

  /// The views as `db` sees them, whose caller holds a snapshot. If another process has changed
  /// them, this starts running the new ones, and publishes their tables in the catalog.
  std::shared_ptr<const view_forest> current(sqlite::connection& db);
  /// Calls `current`, and logs what goes wrong.
  void reload();

  /// Calls `action`, which only reads, with the latest catalog. If it fails and the file has later
  /// definitions, such as a view that another process has just added, it is called again with
  /// those.
  template <class Action>
  auto with_catalog(const Action& action) {
    for (;;) {
      const auto pinned = catalog_.pin();
      try {
        return action(pinned);
      } catch (const error&) {
        if (!is_outdated(pinned)) throw;
      }
    }
  }

  /// As `store_reader::read`, for an action that reads the tables `names` of `pinned`. The views
  /// among them are current, and have the shape that `pinned` gives them.
  template <class Read>
  auto read_from(const catalog_snapshot& pinned, const std::set<std::string>& names,
                 bool under_profile, const Read& action) {
    const auto is_view = [&](const auto& name) { return pinned.tables.at(name).model().is_view(); };
    if (std::ranges::none_of(names, is_view)) return reads_.read(action);
    std::optional<std::invoke_result_t<const Read&, sqlite::connection&>> result;
    read_together(names, [&](sqlite::connection& db) {
      for (const auto& name : names)
        if (is_view(name)) require_readable(db, pinned, name, under_profile);
      result.emplace(action(db));
    });
    return *std::move(result);
  }

  /// Throws JD2004 if there is no such view, or the reason why this store cannot read it.
  void require_known(std::string_view name);

  view_rows read(std::string_view name, const view_read_options& options);
  json::object explain(std::string_view name);
  std::vector<error> skipped(std::string_view name);
  std::vector<view_status> statuses();

  /// Calls `action` with a snapshot in which the views among `names` include every acknowledged
  /// commit, and are at one position with each other and with the collections among them.
  void read_together(const std::set<std::string>& names,
                     const std::function<void(sqlite::connection&)>& action);

  /// Throws while the view, as the snapshot `db` has it, fails or has no rows yet, or if it has
  /// another shape than in `pinned`.
  void require_readable(sqlite::connection& db, const catalog_snapshot& pinned,
                        const std::string& name, bool hides_cause = false);

  /// Waits until every tree reflects `position`, or has failed to.
  void catch_up(log_position position);

  /// Loads the file's views. Call it once, before any other use.
  void start();

  /// Lets go of the actors, and starts no more.
  void close();

private:
  struct target {
    std::shared_ptr<const view_tree> tree;
    std::size_t view;
  };
  struct freshness {
    log_position position = 0;
    log_position head = 0;
    bool backfilling = false;
    std::optional<timestamp> due;
    std::uint64_t lag = 0;

    bool has_reached(log_position wanted, timestamp time) const {
      return !backfilling && position >= wanted && (!due || *due > time);
    }
  };
  using view_action = std::function<void(sqlite::connection&, const target&, log_position)>;

  bool is_outdated(const pinned_catalog& pinned);
  void publish(const view_forest& forest);
  target find(const view_forest& forest, std::string_view name) const;
  static void require_all_visible(const catalog_snapshot& pinned, const target& found);
  std::optional<timestamp> first_change(sqlite::connection& db,
                                        const std::vector<std::string>& collections,
                                        log_position after);
  freshness freshness_of(sqlite::connection& db, const view_tree& tree, std::size_t view,
                         std::optional<log_position> wanted = std::nullopt);
  static error behind(std::string_view name, const freshness& now, std::string_view why);
  void read_view(std::string_view name, const view_read_options& options,
                 const view_action& action);
  bool try_together(sqlite::connection& db, const std::vector<std::string>& views, timestamp time,
                    bool advance, const std::function<void(sqlite::connection&)>& action);
  future<void> reach(const view_tree& tree, await_position request);

  actor_group& group_;
  continuation_pool& continuations_;
  owner& writes_;
  store_reader& reads_;
  log_feed& feed_;
  catalog_versions& catalog_;
  worker_pool reloader_{group_, "view loader", 1};
  // The bodies that a read-only store declared, and that the file did not have when it opened.
  std::map<std::string, std::string, std::less<>> unbuilt_;
  change_finder changes_;

  std::mutex mutex_;
  std::shared_ptr<const view_forest> forest_;
  std::vector<running_tree> running_;  // By tree of `forest_`.
  bool closed_ = false;
};

}  // namespace millrace
