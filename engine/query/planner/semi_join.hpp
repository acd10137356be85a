#pragma once

#include "engine/query/planner/planning.hpp"

namespace millrace::planner {

/// Loops run in the order written, so a first loop with no filter would read every row although a
/// later loop, or an EXISTS, picks a few through an index. This finds an equality that such rows
/// imply for an indexed member of the first loop. Its right side is a planned subquery, which fails
/// if it has too many values to help, so it can only narrow.
///
/// `tests` are conjuncts of the phrase's `$where`. `unbound` is what its clauses bind.
std::optional<comparison> semi_join(planning& within, const query::phrase& clauses,
                                    std::span<const query::expr> tests, const slot_set& unbound);

}  // namespace millrace::planner
