#pragma once

#include "engine/documents/table_set.hpp"

namespace millrace::work {

struct row_facts {
  const document_table* table;
  const json::value* key;       ///< A null if SQLite is to allocate it.
  const json::value* document;  ///< For its foreign keys. It may be unset.
};

/// Sorts the indexes of `rows` so that each row follows those that it refers to. Where that allows,
/// a table's rows stay together and in order, except that rows with keys precede those without.
/// Throws JD0040 for a cycle.
std::vector<std::size_t> parents_first(const table_set& tables, std::span<const row_facts> rows);

}  // namespace millrace::work
