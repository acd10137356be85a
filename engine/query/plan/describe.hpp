#pragma once

#include "engine/query/plan/plan.hpp"

// A plan in words, for `explain`.
namespace millrace::relational {

/// An expression, nearly as SQL. A column with no name is `#` and its number.
std::string describe(const expr& tree);

/// What an operator is, such as "hash join", and what it does.
std::pair<std::string, std::string> describe(const plan& within, const node& at);

}  // namespace millrace::relational
