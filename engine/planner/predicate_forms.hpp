#pragma once

#include "engine/model/model.hpp"
#include "engine/query/tree.hpp"

// What a mandatory predicate may say. Each form that is refused could show a document that its
// author meant to hide.
namespace millrace::planner {

/// Throws MR0001.
[[noreturn]] void refuse_predicate(std::string_view why, const std::string& at);

/// `test` with each `$concat` of constants replaced by its text.
query::expr fold_concat(const query::expr& test);

/// Whether it is `$starts-with`, `$ends-with` or `$contains`.
bool is_search(const query::node& test);

/// Throws MR0001 unless `test` is a safe test of the document in `slot`. `at` is its place in the
/// profile, and `validated` says whether the model's schema proves anything.
void require_safe_form(const query::node& test, query::slot_id slot, const collection_model& model,
                       bool validated, const std::string& at);

}  // namespace millrace::planner
