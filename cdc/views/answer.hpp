#pragma once

#include "cdc/plain/delta.hpp"
#include "cdc/plain/plan.hpp"

namespace millrace {

/// One item of a view's answer.
struct view_item {
  std::string_view text;  ///< JSON.
  const view_row& row;
  std::size_t ordinal;  ///< Among the row's items.

  /// Its key in the view's collection, as JSON.
  std::string name() const;
};

using item_visitor = query::function_ref<void(const view_item&)>;

/// Visits the items of the stored rows, in the plan's order and within its window, which an index
/// finds. Throws a stored error just where the query, run afresh, would meet it.
void read_answer(const view_plan& plan, const row_source& storage, item_visitor visit);

/// Throws if the view fails, without reading more than its window.
void require_answer(const view_plan& plan, const row_source& storage);

/// Visits all the items of one row.
void each_item_of(const view_row& row, item_visitor visit);

}  // namespace millrace
