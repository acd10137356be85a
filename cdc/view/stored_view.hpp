#pragma once

#include "cdc/catalog.hpp"
#include "cdc/view/plan.hpp"
#include "cdc/view/storage.hpp"
#include "cdc/writer.hpp"
#include "millrace/view.hpp"

namespace millrace {

/// The effect of the changes that follow `after`, up to `through`.
struct view_update {
  log_position after = 0;
  log_position through = 0;
  bool ends_transaction = false;
  view_delta delta;
};

/// One generation of a view in the file. It holds no connection, and any thread may use it.
/// Its methods throw MR2010 once another process has redefined the view.
class stored_view {
public:
  /// Throws the query's compile errors, and JD0051.
  stored_view(definition defined, const table_set& tables);

  static definition definition_of(const std::string& name, const view_definition& view);

  const std::string& name() const { return definition_.name; }
  const view_plan& plan() const { return plan_; }
  std::chrono::milliseconds throttle() const;

  /// Records the view in the file, and adopts its generation there. A new or changed one starts
  /// empty, awaiting its backfill.
  void define(sqlite::connection& db);

  /// For a read-only store: adopts the file's generation if the file holds this same query.
  void recognise(sqlite::connection& db);

  view_progress progress(sqlite::connection& db) const;

  /// Moves the stored view on, to the end of a transaction. `update` is used only if it starts at
  /// the stored checkpoint, so no change counts twice, whoever else advances the view. If it does
  /// not, or stops inside a transaction, this reads on from the log. It also takes one step of a
  /// backfill.
  view_progress advance(writer& out, const view_update& update) const;

  /// Visits the stored answer's items. Throws the query's error if a document makes it fail.
  void each_item(sqlite::connection& db, const std::function<void(json::value)>& visit) const;

private:
  bool replay(sqlite::connection& db, view_progress& progress) const;
  void backfill(sqlite::connection& db, view_progress& progress) const;

  definition definition_;
  const table_set& tables_;
  view_plan plan_;
  view_storage storage_;
};

}  // namespace millrace
