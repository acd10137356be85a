#pragma once

#include "millrace/store.hpp"
#include "tests/reference/postgres.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {

/// The tables that select.grammar names, in PostgreSQL and in stores of several kinds.
struct sample {
  sample();

  temp_dir files;
  reference::postgres postgres;
  /// By a description of each.
  std::vector<std::pair<std::string, store>> stores;
};

}  // namespace millrace::test
