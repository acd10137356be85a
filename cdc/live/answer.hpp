#pragma once

#include "cdc/live/plan.hpp"
#include "cdc/live/rows.hpp"
#include "cdc/live/window.hpp"
#include "cdc/plain/pipeline.hpp"

namespace millrace {

/// What a store's live answers share.
struct live_workspace {
  /// The database for groups, join inputs and long answers. It spills to a temporary file.
  std::function<sqlite::connection&()> scratch;
  std::function<std::chrono::steady_clock::time_point()> now;
  std::size_t max_bytes;
};

/// A change to an answer, and its rough size.
struct live_news {
  live_update update;
  std::size_t bytes = 0;
};

/// One live query's answer, kept current. It serves any number of watchers.
class live_answer {
public:
  /// `number` identifies this answer's state in the scratch database.
  live_answer(std::shared_ptr<const live_plan> plan, const live_workspace& shared,
              std::int64_t number);
  live_answer(const live_answer&) = delete;

  const live_plan& plan() const { return *plan_; }

  /// Takes a change to one of the plan's sources. It shows after the next `finish_changes`.
  void add_change(std::size_t source, const log_record& record);
  /// Called at the end of a transaction.
  void finish_changes();

  /// Whether `start` has to compute it from the tables.
  bool needs_tables() const { return state_ == state::unstarted; }
  /// `db` is a snapshot at the position of the last change.
  void start(sqlite::connection& db);

  /// Forgets its state until the next `start`. If `why` is set, the answer is that error meanwhile.
  void reset(std::optional<error> why = std::nullopt);

  /// Whether it has crossed a bound, and will not be run again.
  bool has_ended() const { return state_ == state::ended; }

  /// What has changed since the last call, if anything has.
  std::optional<live_news> take_news();
  /// The whole answer, or its failure.
  live_news snapshot();

private:
  enum class state { unstarted, running, ended };

  void bounded(query::function_ref<void()> work);
  void rerun(sqlite::connection& db);
  void scan(sqlite::connection& db, std::size_t source, const planner::scan_plan& candidates);
  void seed(sqlite::connection& db);
  view_pipeline& pipeline();
  void store(view_delta delta);
  void show(std::string_view key, const view_row* before, const view_row* after);
  void update_rows();
  void read_window(const row_source& stored);
  void require_room(std::size_t rows, std::size_t bytes) const;

  std::shared_ptr<const live_plan> plan_;
  const live_workspace& shared_;
  std::int64_t number_;
  const view_plan& stages_;
  query::run_options options_;  // The parameters, and an interrupt at the deadline.
  std::optional<std::chrono::steady_clock::time_point> deadline_;

  state state_ = state::unstarted;
  std::optional<live_window> window_;
  bool needs_all_rows_ = false;              // Whether a window has proved not to be enough.
  std::optional<view_storage> storage_;      // Unless there is a window.
  std::unique_ptr<view_pipeline> pipeline_;  // Only while changes are being added.
  live_rows rows_;
  bool shows_window_ = false;  // Whether `rows_` is the answer for the window as it stands.
  std::optional<error> failure_;

  std::optional<std::string> reported_failure_;  // The last error reported, or "" after rows.
  std::weak_ptr<const json::array> snapshot_;
};

}  // namespace millrace
