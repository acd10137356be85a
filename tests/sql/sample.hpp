#pragma once

#include "millrace/store.hpp"
#include "tests/reference/postgres.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {

/// The values of the parameters that select.grammar names.
extern const json::value sample_parameters;

/// The tables that select.grammar names, as collections or as entities.
json::value plain_model();
json::value entity_model();
json::array documents_of(int count);

/// Those tables, in PostgreSQL and in stores of several kinds.
struct sample {
  sample();

  temp_dir files;
  reference::postgres postgres;
  /// By a description of each.
  std::vector<std::pair<std::string, store>> stores;
};

}  // namespace millrace::test
