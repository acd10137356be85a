#pragma once

#include "cdc/plain/delta.hpp"
#include "cdc/plain/plan.hpp"
#include "engine/query/frame.hpp"

// A view's rows and values as the text that is stored.
namespace millrace {

/// Evaluates `$orderby` and `$return` for the tuple or group in the frame. An error goes into the
/// row, after `explain` has added what it knows.
view_row render_row(const view_plan& plan, query::frame& run, const json::value& name,
                    query::function_ref<error(const error&)> explain);

/// A row that stands for `failure`.
view_row failed_row(const view_plan& plan, const error& failure);

/// Appends one key's part of a row's `sort` bytes.
void append_order(std::string& sort, const query::order_spec& spec, const json::value* key);

/// Removes the first line from `rest`.
std::string_view take_line(std::string_view& rest);

/// The key, as JSON, of the item at `ordinal` among those that share the key `name`.
std::string item_name(std::string_view name, std::size_t ordinal);

/// JSON, widened to the NaN and infinities that a sort key or an extreme may be.
std::string scalar_text(const json::value& value);
json::value parse_scalar(std::string_view text);

std::string error_text(const error& failure);
error parse_error(std::string_view text);

}  // namespace millrace
