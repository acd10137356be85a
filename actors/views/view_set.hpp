#pragma once

#include <set>

#include "actors/callbacks.hpp"
#include "actors/views/view_actor.hpp"
#include "cdc/log/change_finder.hpp"

namespace millrace {

class runtime;

/// A view's failure as a reader under a profile may see it, since it quotes a document.
error without_cause(std::string_view view, const error& failure);

/// A store's views: all that the file holds, whoever declared them, and the actors that keep them
/// current if the store is writable.
class view_set {
public:
  view_set(runtime& store, const std::map<std::string, view_definition>& declared);

  /// The views as `db` sees them, whose caller holds a snapshot. If another process has changed
  /// them, this starts running the new ones.
  std::shared_ptr<const view_forest> current(sqlite::connection& db);
  /// Calls `current`, and logs what goes wrong.
  void reload();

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

  /// Throws while the view, as the snapshot `db` has it, fails or has no rows yet.
  void require_readable(sqlite::connection& db, const std::string& name, bool hides_cause = false);

  /// Waits until every tree reflects `position`, or has failed to.
  void catch_up(log_position position);

  /// Lets go of the actors, and starts no more.
  void close();

private:
  struct target {
    std::shared_ptr<const view_tree> tree;
    std::size_t view;
  };
  struct standing {
    log_position position = 0;
    log_position head = 0;
    bool backfilling = false;
    std::uint64_t lag = 0;
  };
  using view_action = std::function<void(sqlite::connection&, const target&, log_position)>;

  target find(const view_forest& forest, std::string_view name) const;
  void require_all_visible(const target& found) const;
  std::optional<timestamp> first_change(sqlite::connection& db,
                                        const std::vector<std::string>& collections,
                                        log_position after);
  standing standing_of(sqlite::connection& db, const view_tree& tree, std::size_t view,
                       std::optional<log_position> wanted = std::nullopt);
  static error behind(std::string_view name, const standing& now, std::string_view why);
  void read_view(std::string_view name, const view_read_options& options,
                 const view_action& action);
  bool try_together(sqlite::connection& db, const std::vector<std::string>& views, bool advance,
                    const std::function<void(sqlite::connection&)>& action);
  future<void> reach(const view_tree& tree, await_position request);

  runtime& store_;
  std::map<std::string, std::string, std::less<>> declared_;  // Each one's body.
  change_finder changes_;

  std::mutex mutex_;
  std::shared_ptr<const view_forest> forest_;
  std::vector<running_tree> running_;  // By tree of `forest_`.
  bool closed_ = false;
};

}  // namespace millrace
