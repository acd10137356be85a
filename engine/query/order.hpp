#pragma once

#include <compare>
#include <span>

#include "engine/query/phrase.hpp"

namespace millrace::query {

/// The sort key of the tuple in the frame, or none. In strict mode, throws JQ2005 unless it is one
/// number or one string.
item order_key(const order_spec& spec, frame& run);

/// Which of two results of `order_key` comes first, a null pointer being none. The direction is
/// applied. In strict mode, throws JQ2005 for a number and a string.
std::weak_ordering compare_keys(const order_spec& spec, const json::value* a, const json::value* b);

/// Compares one key for each spec, from major to minor.
std::weak_ordering compare_keys(std::span<const order_spec> specs, std::span<const item> a,
                                std::span<const item> b);

/// Visits the tuples of `unsorted` in the stable order of the phrase's `$orderby`. It keeps only as
/// many as yield the first `wanted` results.
bool each_sorted(const phrase& clauses, function_ref<bool(tuple_sink)> unsorted, std::size_t wanted,
                 frame& run, tuple_sink visit);

}  // namespace millrace::query
