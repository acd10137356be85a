#pragma once

#include "engine/documents/table_set.hpp"

namespace millrace::work {

struct row_facts {
  const document_table* table;
  const json::value* key;       ///< A null if SQLite is to allocate it.
  const json::value* document;  ///< For its foreign keys. It may be unset.
};

/// The positions of `rows`, each after the rows that it refers to. As far as that allows, tables
/// stay together with parents first, and their rows stay in order, with those that have keys first.
/// Throws JD0040 for a cycle.
std::vector<std::size_t> parents_first(const table_set& tables, std::span<const row_facts> rows);

}  // namespace millrace::work
