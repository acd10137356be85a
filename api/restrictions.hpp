#pragma once

#include "engine/catalog/catalog_snapshot.hpp"
#include "engine/query/planner/predicates.hpp"

namespace millrace {

/// Throws JD0011 if the store's profile has predicates, which `what` cannot honour.
inline void require_unrestricted(const catalog_versions& catalog, const std::string& what) {
  if (!catalog.first().queries.predicates().empty())
    throw error{errc::profile_refused, what + " would cover the rows that the profile hides"};
}

}  // namespace millrace
