#pragma once

#include <functional>
#include <string_view>

#include "engine/model/model.hpp"
#include "engine/query/compile.hpp"

namespace millrace::select {

/// The JSON Schema of a collection's documents, or null if it has none. It outlives the call.
using schema_lookup = std::function<const json::value*(const std::string& collection)>;

/// A collection's model, which says where its keys are. It outlives the call.
using model_lookup = std::function<const collection_model*(const std::string& collection)>;

/// Compiles a SELECT to the forms in forms.hpp. Its input is a store of `options.collections`.
/// Throws MR0003, MR0004, JD2004, JQ0005 or JQ0011. Every `doc_path`, in these errors and in the
/// tree, is a place in the text such as "line 1, column 8".
query::program compile(std::string_view sql, const query::compile_options& options,
                       const schema_lookup& schema_of = {}, const model_lookup& model_of = {});

}  // namespace millrace::select
