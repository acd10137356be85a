#pragma once

#include "engine/documents/table_set.hpp"
#include "engine/query/compile.hpp"

namespace millrace::planner {

struct compile_settings {
  /// The collection that a document's `$` is, or empty for the whole store. SQL names its own.
  std::string collection;

  /// If set, the only parameters allowed. Any other is JQ0005.
  std::optional<std::vector<std::string>> externals;

  query::limits limits;
  query::name_filter admits;
  bool times_as_text = false;
};

/// Whether it is a string that starts as a SELECT can, after white space and comments.
bool is_sql(const json::value& written);

query::compile_options options_for(const table_set& tables, const compile_settings& settings);

/// Compiles a query document or a SELECT for a store, with the store's operators.
query::program compile(const json::value& written, const table_set& tables,
                       const compile_settings& settings = {});

}  // namespace millrace::planner
