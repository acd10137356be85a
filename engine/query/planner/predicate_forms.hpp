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

/// `test`, made to hide a document that lacks a type which it relies on the schema for. Throws
/// MR0001 unless it is a safe test of the document in `slot`. `at` is its place in the profile, and
/// `validated` says whether the model's schema proves anything.
query::expr safe_form(const query::expr& test, query::slot_id slot, const collection_model& model,
                      bool validated, const std::string& at);

}  // namespace millrace::planner
