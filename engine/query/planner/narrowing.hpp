#pragma once

#include "engine/query/planner/bindings.hpp"

// Tests on indexes' columns. They may let through rows that do not match, since columns convert and
// round, but never lose one that does.
namespace millrace::planner {

/// A test that lets an index find the scan's candidates, if one can.
std::optional<std::string> narrow(const scan_plan& planned, bindings& bound);

/// The epochs of every text that may be in the relation with `text`, if that is a time.
std::optional<std::pair<std::int64_t, std::int64_t>> instants_around(const column_model& column,
                                                                     relation holds,
                                                                     const json::value& text);

/// Two texts between which lie all that start with `prefix`, if that is a text and is not empty.
std::optional<std::pair<json::value, json::value>> texts_around(const json::value& prefix);

}  // namespace millrace::planner
