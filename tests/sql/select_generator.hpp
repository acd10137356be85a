#pragma once

#include <cstdint>

#include "tests/sql/grammar.hpp"

namespace millrace::test {

/// One SELECT that has only one right answer, in both dialects.
struct generated_select {
  std::string ours;
  std::string theirs;
  /// Whether the order of its rows is part of that answer.
  bool is_sorted = false;
  std::vector<const production*> used;
};

/// Makes a SELECT over the sample tables from the rules in select.grammar. A seed gives the same
/// one on every machine.
generated_select generate_select(const grammar& rules, std::uint64_t seed);

}  // namespace millrace::test
