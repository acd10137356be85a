#pragma once

#include "cdc/catalog.hpp"
#include "cdc/view/plan.hpp"
#include "cdc/view/storage.hpp"
#include "engine/planner/query_engine.hpp"
#include "millrace/view.hpp"

namespace millrace {

/// How far a backfill has scanned: all earlier inputs, and this one's rows before `rowid`.
struct backfill_cursor {
  std::size_t input = 0;
  std::int64_t rowid = 0;

  auto operator<=>(const backfill_cursor&) const = default;
};

/// A view's checkpoint, which is committed together with its rows.
struct view_progress {
  log_position position = 0;
  std::optional<backfill_cursor> backfill;  ///< While it is set, the rows are not yet to be read.
};

view_progress read_progress(sqlite::connection& db, std::string_view view);
void write_progress(sqlite::connection& db, std::string_view view, const view_progress& progress);

definition definition_of(const std::string& name, const view_definition& view);

/// `failure`, placed at one member of the view's definition.
error within(const definition& view, std::string_view member, const error& failure);

/// The collections and views that a definition from the file reads.
std::vector<std::string> sources_of(const definition& view);

std::optional<on_expiry> on_expiry_of(const definition& view);

/// Whether the view counts documents that have expired, so that it cannot be built again.
bool holds_history(sqlite::connection& db, std::string_view view);
void set_holds_history(sqlite::connection& db, std::string_view view, bool holds);

/// Removes the view and all its state, whoever reads it. Throws JD2004 if there is none.
void remove_view(sqlite::connection& db, std::string_view name);

/// A view's definition, compiled.
struct stored_view {
  definition defined;
  view_plan plan;
  collection_model table;                      ///< Of its rows, as a collection.
  std::shared_ptr<const planner::plan> query;  ///< Set if it is run again after every change.

  const std::string& name() const { return defined.name; }
  std::chrono::milliseconds throttle() const;
  view_storage storage(sqlite::connection& db) const;
};

/// Some views, compiled against a model and against each other. Threads share it.
class view_schema {
public:
  view_schema(const table_set& model, const std::vector<definition>& definitions,
              environment& world);

  /// The model's tables and the views' own.
  const table_set& tables() const { return *tables_; }

  /// Those that compiled, each after the views that it reads.
  const std::vector<stored_view>& views() const { return views_; }

  /// Why each of the others did not.
  const std::map<std::string, error>& refused() const { return refused_; }

private:
  std::unique_ptr<table_set> tables_;
  std::unique_ptr<planner::query_engine> planner_;
  std::vector<stored_view> views_;
  std::map<std::string, error> refused_;
};

/// By name, the former definitions of the collections that have been given new ones. Null
/// if the name now stands for another table.
using former_definitions = std::map<std::string, json::value>;

struct restarted_view {
  std::string name;
  bool lost_history = false;
};

/// Records `views`, which are some of `schema`'s, in the file. A new or changed one starts empty
/// and awaits its backfill, as does each that reads it, and each whose meaning one of the
/// `redefined` collections changes. Returns all those.
std::vector<restarted_view> define_views(sqlite::connection& db, const view_schema& schema,
                                         const std::vector<const stored_view*>& views,
                                         const former_definitions& redefined);

}  // namespace millrace
