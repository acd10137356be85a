#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/query/program.hpp"

namespace millrace::planner {

/// The top-level members that are wanted of a document, or nothing if all of it is.
using member_set = std::optional<std::vector<std::string>>;

/// By `scan::id`, what the program reads of each scan's documents. It gives the same answer if the
/// documents that are objects lose every other member, as `jsonb::decode_members` makes them.
std::vector<member_set> members_read(const query::program& compiled);

}  // namespace millrace::planner
