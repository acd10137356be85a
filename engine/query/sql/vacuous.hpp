#pragma once

#include <set>

#include "engine/query/program.hpp"

// The rule against conditions that test nothing, for trees from SQL and from documents alike.
namespace millrace::select {

/// Whether it reads no variable, parameter or collection.
bool is_constant(const query::node& tree);

std::set<query::slot_id> external_slots(const query::program& compiled);

/// Throws MR2003 if `test`, or any part that AND, OR and NOT combine into it, builds an object or
/// an array, asks whether something exists that always does, or is a constant other than true and
/// false. `row` names the variable that holds the document, where the condition could be SQL
/// instead.
void require_test(const query::node& test, std::string_view row = {});

/// Throws MR2003 if a whole condition reads `parameters` and nothing else.
void require_row_read(const query::node& test, const std::set<query::slot_id>& parameters,
                      std::string_view row);

/// Whether it only combines variables and constants, as a switch that a parameter sets does.
bool is_switch(const query::node& test);

/// Throws MR2003, with `why` and the right spellings.
[[noreturn]] void refuse_vacuous(std::string_view why, std::string_view row, std::string_view at);

}  // namespace millrace::select
