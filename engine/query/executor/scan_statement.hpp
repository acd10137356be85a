#pragma once

#include "engine/query/executor/key_table.hpp"
#include "engine/query/executor/run.hpp"
#include "engine/query/planner/statement.hpp"
#include "engine/query/scan/access.hpp"

namespace millrace::relational {

/// A scan's SQL, with the values that it has in one run.
class scan_statement {
public:
  /// `lookup`, unless null, finds the rows by `keys`. With no `keys`, it is only to be explained.
  scan_statement(const scan_access& access, const key_lookup* lookup, const key_filter* keys,
                 lane& in, bool is_explained = false);

  /// Whether its values alone show that no row can pass.
  bool finds_nothing() const { return finds_nothing_; }

  planner::select_statement& sql() { return sql_; }

private:
  void set_operand(std::size_t slot, const index_operand& operand, lane& in);
  void set_values(std::size_t slot, query::sequence values);

  std::optional<planner::scan_plan> with_lookup_;
  query::program slots_;
  query::frame frame_;
  planner::statement_context context_;
  planner::select_statement sql_;
  bool finds_nothing_ = false;
};

}  // namespace millrace::relational
