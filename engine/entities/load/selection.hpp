#pragma once

#include "engine/query/planner/query_engine.hpp"
#include "engine/query/planner/scan_plan.hpp"
#include "engine/storage/sqlite/parameters.hpp"

namespace millrace::load {

/// Values that are read from each row into slots, for expressions that run inside the statement.
struct row_slots {
  struct entry {
    query::slot_id slot;
    member_path path;
    planner::reader value;
    std::size_t first_column;
  };

  std::vector<entry> entries;
  std::vector<std::string> columns;
};

/// The rows of one table that a `where` and the mandatory predicates admit, and their order.
struct selection {
  const collection_model* model = nullptr;
  planner::checked_query query;
  planner::scan_plan scan;

  /// A test that SQLite calls for the rows that pass the conditions, with `tested` in the frame.
  query::expr callback;
  row_slots tested;

  /// Gives SQLite the answer of `callback` for a row of `tested.columns`.
  sqlite::parameters::action callback_in(query::frame& run) const;
};

/// `query` is one loop over the table. Calls `refuse`, which throws, for a part of it that one
/// statement cannot run.
selection select_rows(const collection_model& model, const planner::table& stored,
                      planner::checked_query query, std::vector<planner::condition> predicates,
                      query::function_ref<void(const planner::evaluator_step&)> refuse);

}  // namespace millrace::load
