#pragma once

#include "engine/query/sql/compile.hpp"

// Conditions on one document. A condition is a query document over `$it`, or SQL as it would follow
// WHERE. One that tests nothing is refused, since it would pick every document or none.
namespace millrace::select {

/// What a condition may read.
struct condition_scope {
  /// The tables that the document may be from, whose schemas give its members. None if unknown.
  std::vector<const collection_model*> tables;

  bool of_change = false;  ///< Whether there are `old` and `new` beside `it`.
  bool has_key = false;    ///< Whether SQL has `_key`.
  std::vector<std::string> parameters;
  const operator_registry* registry = nullptr;
};

/// Whether `written` is SQL: any string but a path, which starts with `$`.
bool is_sql_condition(const json::value& written);

/// The program's externals are those that it reads of `it`, `old`, `new`, `_key` and the
/// parameters. Throws MR2003 if it tests nothing, or else what compiling a query throws.
query::program compile_condition(const json::value& written, const condition_scope& scope);

/// Whether a compiled condition is true, given a value for each of its externals.
bool holds(const query::program& condition, const json::object& externals);

}  // namespace millrace::select
