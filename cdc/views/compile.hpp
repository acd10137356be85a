#pragma once

#include "cdc/views/stored_view.hpp"

namespace millrace {

/// What a query reads can only be learnt by compiling it, which needs the shapes of what it reads.
/// So for a view that `known` lacks, it takes the one in `shapeless`. A SELECT may then fail, but
/// only after it has named that view.
std::set<std::string> sources_so_far(const definition& view, const table_set& known,
                                     const table_set& shapeless);

struct compiled_view {
  view_plan plan;
  json::object schema;  ///< Of its rows.
};

/// Throws the query's compile errors, placed within the view's definition.
compiled_view compile_and_plan(const definition& view, const table_set& tables);

}  // namespace millrace
