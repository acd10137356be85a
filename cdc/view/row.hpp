#pragma once

#include "cdc/view/delta.hpp"
#include "cdc/view/plan.hpp"
#include "engine/query/frame.hpp"

// A view's rows and values as the text that is stored.
namespace millrace {

/// Evaluates `$orderby` and `$return` for the tuple or group in the frame. An error goes into the
/// row, after `explain` has added what it knows.
view_row render_row(const view_plan& plan, query::frame& run,
                    query::function_ref<error(const error&)> explain);

/// A row that makes every read throw `failure`.
view_row failed_row(const error& failure);

std::vector<std::optional<json::value>> parse_order(std::string_view text);

/// JSON, widened to the NaN and infinities that a sort key or an extreme may be.
std::string scalar_text(const json::value& value);
json::value parse_scalar(std::string_view text);

std::string error_text(const error& failure);
error parse_error(std::string_view text);

}  // namespace millrace
