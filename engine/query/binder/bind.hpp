#pragma once

#include "engine/query/compile.hpp"
#include "engine/query/plan/plan.hpp"

namespace millrace::relational {

/// A collection's model. It outlives the plan.
using model_lookup = std::function<const collection_model*(const std::string& collection)>;

/// Makes the plan of a SELECT, as it is written. Throws MR0003, MR0004, JD0011, JD2004 or JQ0011,
/// with a place in the text such as "line 1, column 8".
plan bind_select(std::string_view sql, const query::compile_options& options,
                 const model_lookup& model_of);

}  // namespace millrace::relational
