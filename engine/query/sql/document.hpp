#pragma once

#include <map>

#include "engine/query/sql/compile.hpp"
#include "engine/schema/shape.hpp"

namespace millrace::select {

/// Holds a compiled query document to the rules that a store adds to the format's, against slips
/// that would give a wrong answer with no error. It also compiles each `$where` that is SQL.
/// `documents` has the schemas of any externals that hold documents. Throws MR2003 for a test or a
/// sort key that does nothing, MR0004 for a member that a closed schema lacks, and JQ0003 for an
/// invalid pattern.
void check_document(query::program& compiled, const query::compile_options& options,
                    const model_lookup& model_of, std::map<query::slot_id, shape> documents = {});

}  // namespace millrace::select
