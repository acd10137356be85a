#pragma once

#include "cdc/dataflow/circuit.hpp"
#include "cdc/plain/plan.hpp"
#include "cdc/plain/storage.hpp"
#include "cdc/views/progress.hpp"
#include "engine/catalog/view_record.hpp"
#include "engine/query/planner/query_engine.hpp"
#include "millrace/view.hpp"

namespace millrace {

namespace document {
class prepared_document;
}

struct catalog_snapshot;

/// The setting of a view that has held history since format 1. See `upgrade_views`.
inline constexpr std::string_view times_as_text = "timesAsText";

definition definition_of(const std::string& name, const view_definition& view);

/// `failure`, placed at one member of the view's definition.
error within(const definition& view, std::string_view member, const error& failure);

/// The number that a definition from the file has in `view_storage`.
std::int64_t number_of(const definition& view);

/// A view's definition, compiled.
struct stored_view {
  definition defined;
  view_plan plan;
  collection_model table;  ///< Of its rows, as a collection.
  /// Set if it is run again after every change.
  std::shared_ptr<const document::prepared_document> query;

  const std::string& name() const { return defined.name; }
  std::chrono::milliseconds throttle() const;
  view_storage storage(sqlite::connection& db) const;
  /// Empty unless it reads the clock.
  relational::dataflow::clock_reading clock(sqlite::connection& db) const;

  /// Runs `query`.
  cursor run(sqlite::connection& db) const;
};

/// Some views, compiled against a model and against each other. Threads share it.
class view_schema {
public:
  view_schema(const table_set& model, const std::vector<definition>& definitions, environment& env);

  /// The model's tables and the views' own.
  const table_set& tables() const { return *tables_; }

  /// Those that compiled, each after the views that it reads.
  const std::vector<stored_view>& views() const { return views_; }

  /// Why each of the others did not.
  const std::map<std::string, error>& refused() const { return refused_; }

private:
  std::unique_ptr<table_set> tables_;
  std::shared_ptr<const catalog_snapshot> catalog_;  // For the views' `query`.
  std::vector<stored_view> views_;
  std::map<std::string, error> refused_;
};

}  // namespace millrace
